import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui.models.text_calls.formats import MARKERS
from agent_tui.models.text_calls.parser import find_calls

LS = ("shell", {"command": "ls"})
BARE = '{"name": "shell", "arguments": {"command": "ls"}}'
TAGGED = f"<tool_call>\n{BARE}\n</tool_call>"
QWEN = "<function=shell>\n<parameter=command>\nls\n</parameter>\n</function>"
ARGUMENTS = '{"command": "ls"}'
FORMS = {
    "hermes": TAGGED,
    "hermes-unclosed": f"<tool_call>{BARE}",
    "hermes-fenced": f"<tool_call>\n```json\n{BARE}\n```\n</tool_call>",
    "hermes-python": "<tool_call>{'name': 'shell', 'arguments': {'command': 'ls'}}</tool_call>",
    "hermes-flat": '<tool_call>{"name": "shell", "command": "ls"}</tool_call>',
    "qwen": QWEN,
    "qwen-wrapped": f"<tool_call>\n{QWEN}\n</tool_call>",
    "glm": "<tool_call>shell\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>",
    "invoke": '<function_calls>\n<invoke name="shell">\n<parameter name="command">ls</parameter>\n</invoke>'
    "\n</function_calls>",
    "mistral": f"[TOOL_CALLS][{BARE}]",
    "mistral-args": f"[TOOL_CALLS]shell[ARGS]{ARGUMENTS}",
    "llama-function": f"<function=shell>{ARGUMENTS}</function>",
    "llama-tag": f"<|python_tag|>{BARE.replace('arguments', 'parameters')}",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.shell:0<|tool_call_argument_begin|>"
    f"{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "deepseek": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>shell<｜tool▁sep｜>{ARGUMENTS}"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "gpt-oss": f"<|channel|>commentary to=functions.shell <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
}
UNTAGGED = {
    "json": BARE,
    "json-fenced": f"```json\n{BARE}\n```",
    "json-list": f"[{BARE}]",
    "python-dict": "{'name': 'shell', 'arguments': {'command': 'ls'}}",
    "python-call": '[shell(command="ls")]',
    "openai": json.dumps({"type": "function", "function": {"name": "shell", "arguments": ARGUMENTS}}),
    "stray-closing-tag": f"{BARE}\n</tool_call>",
    "announced": f"I will list the files.\n{BARE}",
}


def find(text, expected=False):
    return find_calls(text, {"shell", "grep"}.__contains__, expected)


def calls(text, expected=False):
    return [(call.name, json.loads(call.arguments)) for call in find(text, expected).calls]


@pytest.mark.parametrize("text", (FORMS | UNTAGGED).values(), ids=list(FORMS | UNTAGGED))
def test_a_call_is_read_in_each_familys_form(text):
    assert calls(text) == [LS]


@pytest.mark.parametrize("text", FORMS.values(), ids=list(FORMS))
def test_words_before_a_call_are_kept_and_several_calls_are_read(text):
    assert text.startswith(MARKERS)
    assert find(f"Listing `src`.\n{text}").prose == "Listing `src`."
    assert calls(f"{text}\n{text}") == [LS, LS]


@pytest.mark.parametrize("text", (FORMS | {"json": BARE}).values(), ids=[*FORMS, "json"])
@pytest.mark.parametrize(
    "answer",
    [
        "It writes calls like this:\n\n```\n{}\n```\n\nThe server parses that.",
        "Let me quote the log.\n\n```json\n{}\n```",
        "I will look.\n```json\n{}\n```\nThat is what it wrote.",
        "Let me quote the log.\n\n~~~text\n{}\n~~~",
        "The log holds {} and nothing else.",
        "An example of the format:\n{}",
    ],
)
def test_a_quoted_call_is_not_a_call(answer, text):
    assert find(answer.format(text)) is None


@pytest.mark.parametrize(
    "text",
    [
        f"The log ends in `<tool_call>{BARE}</tool_call>`",
        f"It said:\n> <tool_call>{BARE}</tool_call>",
        "The <tool_call> tag opens a call.",
        '{"name": "left-pad", "arguments": {"width": 3}}',
        '{"name": "shell", "version": "1.0"}',
        '{"name": "shell", "description": "Runs a command.", "parameters": {"type": "object"}}',
        f"{BARE} is what the log holds.",
        '```python\ngrep(pattern="x")\n```',
        "[1, 2]",
    ],
)
@pytest.mark.parametrize("expected", [False, True])
def test_an_answer_that_only_resembles_a_call_is_left_alone(text, expected):
    assert find(text, expected) is None


@pytest.mark.parametrize("value", ["echo </tool_call>", "a\n```\nb\n```\n", "x </parameter> y", " indented"])
def test_an_argument_may_hold_tags_fences_and_outer_spaces(value):
    wanted = [("shell", {"command": value})]
    assert calls(TAGGED.replace('"ls"', json.dumps(value))) == wanted
    assert calls(QWEN.replace("\nls\n", f"\n{value}\n")) == wanted


def test_python_and_json_notation_may_be_mixed():
    text = "{'name': 'grep', 'arguments': {'pattern': '\\d}', 'all': true, 'fixed': False}}"
    assert calls(text) == [("grep", {"pattern": "\\d}", "all": True, "fixed": False})]


def test_calls_after_an_imagined_result_are_dropped():
    assert calls(f"Looking.\n{TAGGED}\n<tool_response>a.txt</tool_response>\n{TAGGED}") == [LS]
    assert calls(f"Looking.\n{TAGGED}\nThat shows a.txt, so it is done.", expected=True) == [LS]


@pytest.mark.parametrize(("text", "first"), [(TAGGED, 11), (QWEN, 16), (BARE, 28)])
def test_a_call_that_was_cut_is_a_call_that_cannot_run(text, first):
    last = text.index("}}") + 1 if "}}" in text else len(text) - 1
    for length in range(first, last + 1):
        (call,) = find(text[:length]).calls
        assert "could not be read" in call.problem


@given(st.lists(st.sampled_from([*MARKERS, *"{}[]()'\"`\n:,> ", "name", "shell", "```", BARE])).map("".join))
def test_any_text_is_an_answer_or_calls(text):
    found = find(text)
    assert found is None or found.calls


def test_an_announced_call_in_a_code_block_is_a_call():
    assert calls(f"I will look.\n\n```json\n{BARE}\n```") == [LS]
