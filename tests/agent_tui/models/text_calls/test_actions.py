import json

import pytest

from agent_tui.core.totals import answer_of
from agent_tui.models.protocol import Message, ModelError, Request
from agent_tui.models.scripted import say
from agent_tui.models.text_calls.actions import ActionStream, as_request, schema
from agent_tui_sessions.events import ModelResponse, ToolFinished
from tests.support.engines import logged, run_turn


@pytest.fixture
def small(provider):
    """Settings for a llama.cpp server whose small model has no native calls."""
    entry = {"id": "m.gguf", "owned_by": "llamacpp", "meta": {"n_params": 3 * 10**9}}
    provider.pages["/v1/models"] = {"data": [entry]}
    provider.pages["/props"] = {"chat_template_caps": {"supports_tool_calls": False}}
    return {"model": "openai/ours", "api_base": f"{provider.url}/v1"}


def action(name, **arguments):
    return say(json.dumps({"thought": "Next.", "name": name, "arguments": arguments}))


def offered(request):
    return [choice["properties"]["name"]["const"] for choice in request.reply_schema["anyOf"]]


async def test_replies_are_held_to_a_schema_and_read_as_calls_and_an_answer(repo, small):
    replies = [action("write_file", path="a.txt"), say("```\na\n```"), action("answer", text="Made it.")]
    engine = await run_turn(repo, replies, "Create a.txt", **small)
    first, second, third = engine.model.requests
    assert repo.read("a.txt") == b"a\n" and answer_of(engine.state.events) == "Made it."
    assert offered(first) == ["read_file", "grep", "write_file", "shell", "ask_user", "answer"]
    assert not first.tools and first.template_options == {"enable_thinking": False}
    assert second.reply_schema is None and third.messages[:4] == second.messages
    assert third.messages[4].text == replies[1].text


@pytest.mark.parametrize(
    ("path", "reply", "content"),
    [
        (
            "a.py",
            'Here:\n```python\nimport os\n\nprint("a")\n```\nRun:\n```\npython a.py\n```',
            'import os\n\nprint("a")\n',
        ),
        ("a.md", "```markdown\n# A\n```sh\nls\n```\nEnd\n```", "# A\n```sh\nls\n```\nEnd\n"),
        ("a.md", "<file>\n# A\n```sh\nls\n```\n</file>", "# A\n```sh\nls\n```\n"),
        ("a.json", '{"port": 9100}', '{"port": 9100}\n'),
        ("a.json", '{"thought": "Done.", "name": "answer"}', None),
        ("a.txt", '<file path="a.txt">\na\n</file>', "a\n"),
        ("a.txt", "```\n```", ""),
        ("a.txt", "I have written the file.", None),
        ("a.txt", "```\nthe first half", None),
    ],
)
async def test_a_files_content_is_what_its_code_block_holds(repo, small, path, reply, content):
    await run_turn(repo, [action("write_file", path=path), say(reply)], "Hi", **small)
    assert (repo.read(path).decode() if repo.has(path) else None) == content


async def test_content_that_does_not_come_as_a_block_is_asked_for_under_a_schema(repo, small):
    write = action("write_file", path="a.json")
    engine = await run_turn(repo, [write, write, say('{"file_content": "{}"}')], "Create a.json", **small)
    assert repo.read("a.json") == b"{}\n" and engine.model.requests[2].reply_schema["required"] == [
        "file_content"
    ]


async def test_a_recognised_local_server_costs_nothing(repo, small):
    engine = await run_turn(repo, [action("answer", text="4")], "What is 2+2?", max_cost=0.01, **small)
    assert [response.charge.cost_usd for response in logged(engine, ModelResponse)] == [0]


async def test_an_effort_that_was_asked_for_leaves_thinking_on(repo, small):
    engine = await run_turn(repo, [action("answer", text="4")], "What is 2+2?", effort="high", **small)
    assert engine.model.requests[0].template_options is None


def test_other_servers_are_told_not_to_think_by_the_effort():
    request = as_request(Request("ollama/qwen3:8b", [Message("user", "Hi")]), "ollama")
    assert (request.effort, request.template_options) == ("none", None)


async def test_a_search_that_keeps_finding_nothing_is_withheld_until_a_step_gets_somewhere(repo, small):
    searches = [action("grep", pattern=pattern) for pattern in ("test_w.py: T", "test.py: T")]
    engine = await run_turn(repo, [*searches, action("shell", command="true")], "Where is it?", **small)
    assert ["grep" in offered(request) for request in engine.model.requests] == [True, True, False, True]


async def test_after_a_sed_that_changed_nothing_the_file_has_to_be_written(repo, small):
    repo.commit({"run.py": "from util import double\n"})
    sed = action("shell", command=r"sed -i 's/util\.py/helpers\.py/' run.py")
    write = action("write_file", path="run.py", content="from helpers import double\n")
    engine = await run_turn(repo, [sed, write], "Update the import in run.py", **small)
    assert ["shell" in offered(request) for request in engine.model.requests] == [True, False, True]


async def test_after_six_setbacks_only_the_answer_is_left(repo, small):
    failures = [action("shell", command=f"exit {code}") for code in range(1, 7)]
    engine = await run_turn(repo, failures, "What is wrong?", **small)
    assert [offered(request) == ["answer"] for request in engine.model.requests] == [False] * 6 + [True]


async def test_edit_file_is_offered_once_a_long_file_is_in_view(repo, small):
    repo.commit({"long.py": "x = 1\n" * 100})
    engine = await run_turn(repo, [], "What is in long.py?", **small)
    assert "edit_file" in offered(engine.model.requests[0])


async def test_a_file_is_shown_without_line_numbers(repo, small):
    engine = await run_turn(repo, [action("read_file", path="README.md")], "What is here?", **small)
    assert '<tool_result name="read_file">\n# Sample\n' in engine.model.requests[1].messages[-1].text


async def test_an_action_that_was_cut_off_is_neither_run_nor_an_answer(repo, small):
    cut = say('{"thought": "Go.", "name": "shell", "arguments": {"command": "touch a')
    engine = await run_turn(repo, [cut], "What is here?", **small)
    (result,) = logged(engine, ToolFinished)
    assert result.outcome == "invalid" and "could not be read" in result.text and not repo.has("a")


async def test_a_server_that_refuses_the_schema_is_asked_without_one(repo, small, monkeypatch):
    monkeypatch.setattr("agent_tui.models.retries.MAX_BACKOFF", 0)
    engine = await run_turn(repo, [ModelError("request", "Bad response_format."), say("4")], "2+2?", **small)
    assert [bool(request.reply_schema) for request in engine.model.requests] == [True, False]
    assert engine.state.status == "done"


def test_arguments_that_a_grammar_may_not_manage_are_left_open():
    parameters = {"properties": {"filter": {"$ref": "#/$defs/Filter"}}, "$defs": {"Filter": {}}}
    held = schema([{"name": "find", "description": "", "parameters": parameters}])
    assert held["anyOf"][0]["properties"]["arguments"] == {"type": "object"}


def test_the_thought_and_the_answer_stream_without_their_json():
    shown = {}
    stream = ActionStream(lambda kind, text: shown.update({kind: shown.get(kind, "") + text}))
    for character in action("answer", text='Say "é"\nnow').text:
        stream("text", character)
    assert shown == {"reasoning": "Next.", "text": 'Say "é"\nnow'}
