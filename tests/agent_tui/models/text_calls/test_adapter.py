import json

from agent_tui.core.signals import Notice
from agent_tui.core.totals import answer_of
from agent_tui.models.protocol import ModelError
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import ToolFinished
from tests.support.engines import logged, opened, run_turn


def written(command):
    return say(f"<tool_call>{json.dumps({'name': 'shell', 'arguments': {'command': command}})}</tool_call>")


async def with_notices(repo, replies, **settings):
    async with opened(repo, replies, mode="auto", **settings) as engine:
        items = engine.subscribe(engine.state.seq)
        engine.send("Go on.")
        await engine.wait()
    return engine, [it.text async for it in items if isinstance(it, Notice) and "text" in it.text]


async def test_a_call_in_text_is_run_and_the_model_is_then_asked_in_text(repo):
    engine, notices = await with_notices(repo, [written("touch a"), written("touch b")])
    first, second, last = engine.model.requests
    assert (repo.path / "a").exists() and (repo.path / "b").exists() and len(notices) == 1
    assert first.tools and not second.tools and "old_string" in second.messages[0].text
    assert [message.role for message in last.messages] == ["system", *["user", "assistant"] * 2, "user"]
    assert "touch b" in last.messages[-2].text and "<tool_result" in last.messages[-1].text


async def test_one_slip_does_not_end_native_calls_that_work(repo):
    engine, notices = await with_notices(repo, [call("shell", command="true"), written("touch a")])
    assert (repo.path / "a").exists() and engine.model.requests[-1].tools and len(notices) == 1


async def test_text_declares_no_tools_from_the_start(repo):
    engine, notices = await with_notices(repo, [written("touch a")], tool_calls="text")
    assert (repo.path / "a").exists() and not notices
    assert not any(request.tools for request in engine.model.requests)


async def test_under_native_a_call_in_text_is_neither_run_nor_done(repo, monkeypatch):
    monkeypatch.setattr("agent_tui.models.retries.MAX_BACKOFF", 0)
    engine = await run_turn(repo, [written("touch a")] * 4, tool_calls="native")
    assert engine.state.status == "failed" and "--tool-calls auto" in engine.error
    assert not (repo.path / "a").exists()


async def test_a_server_that_refuses_tools_is_asked_again_in_text(repo):
    engine, notices = await with_notices(repo, [ModelError("no_tools", "No tools."), written("touch a")])
    assert (repo.path / "a").exists() and len(notices) == 1 and not engine.model.requests[1].tools


async def test_an_unreadable_call_goes_back_to_the_model(repo):
    engine = await run_turn(repo, [say('<tool_call>{"name": "shell", "arguments": {"command": "ls}')])
    assert [result.outcome for result in logged(engine, ToolFinished)] == ["invalid"]


async def test_thoughts_alone_are_not_an_answer(repo):
    engine = await run_turn(repo, [say("<think>Hm.</think>"), say("<think>So.</think> It is 4.")])
    assert answer_of(engine.state.events) == "It is 4."
