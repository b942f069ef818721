import asyncio
import json
from dataclasses import replace

import pytest

from agent_tui.core.signals import Output
from agent_tui.models.protocol import Reply
from agent_tui.models.scripted import call
from agent_tui_sandboxes.checkpoints.objects import CheckpointError
from agent_tui_sessions.events import Decided, ToolFinished, ToolStarted
from agent_tui_sessions.records import ToolCall
from agent_tui_tools.registry import Registry
from tests.support.engines import logged, opened, run_turn, together, until

KEY = "sk-test-7c1d93b2aa04e85f"


def sh(command):
    return call("shell", command=command)


async def test_a_step_is_decided_started_and_finished_in_that_order(repo):
    engine = await run_turn(repo, [sh("echo new > made.txt")])
    types = [event.type for event in engine.state.log if getattr(event, "step", None) == 1]
    assert types == ["decided", "tool_started", "tool_finished"]
    assert logged(engine, Decided)[0].rule


async def test_a_commands_result_carries_the_diff_that_it_caused(repo):
    engine = await run_turn(repo, [sh("echo more >> README.md")])
    [result] = logged(engine, ToolFinished)
    assert [(change.path, change.kind, change.added) for change in result.changes] == [
        ("README.md", "modified", 1)
    ]
    assert "+more" in result.diff
    assert result.checkpoint != logged(engine, ToolStarted)[0].checkpoint


async def test_reads_start_together_take_no_checkpoint_and_wait_for_an_earlier_write(repo):
    reads = [call("read_file", path="a.txt"), call("glob", pattern="*.txt")]
    engine = await run_turn(repo, [together(sh("echo first > a.txt"), *reads)])
    order = [(it.type, it.step) for it in engine.state.log if isinstance(it, ToolStarted | ToolFinished)]
    assert order[2:] == [("tool_started", 2), ("tool_started", 3), ("tool_finished", 2), ("tool_finished", 3)]
    assert [event.checkpoint for event in logged(engine, ToolStarted)[1:]] == [None, None]
    assert "first" in logged(engine, ToolFinished)[1].text


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("shell", '{"command": "touch ran'), ("shel", "{}"), ("shell", '{"run": "touch ran"}')],
)
async def test_a_bad_call_runs_nothing_and_the_turn_goes_on(repo, name, arguments):
    engine = await run_turn(repo, [Reply(calls=[ToolCall(id="1", name=name, arguments=arguments)])])
    assert [result.outcome for result in logged(engine, ToolFinished)] == ["invalid"]
    assert not logged(engine, ToolStarted)
    assert engine.state.status == "done"


async def test_no_call_of_a_reply_cut_by_the_output_limit_runs(repo):
    engine = await run_turn(repo, [replace(sh("touch ran"), finish="length")])
    assert "output limit" in logged(engine, ToolFinished)[0].text
    assert not repo.has("ran")


async def test_a_denied_call_names_its_rule(repo):
    engine = await run_turn(repo, [sh("rm README.md")], deny=["shell(rm *)"])
    assert [(it.allowed, it.rule) for it in logged(engine, Decided)] == [(False, "shell(rm *)")]
    assert repo.has("README.md")


async def test_a_path_outside_the_workspace_is_logged_as_refused(repo):
    engine = await run_turn(repo, [call("write_file", path="../outside.txt", content="x")])
    assert [(it.allowed, it.subject) for it in logged(engine, Decided)] == [
        (False, "write_file ../outside.txt")
    ]


async def test_plan_mode_writes_nothing_and_tells_the_model(repo):
    engine = await run_turn(
        repo, [call("write_file", path="a.txt", content="x")], mode="plan", allow=["write(**)"]
    )
    assert logged(engine, ToolFinished)[0].outcome == "denied"
    assert "Plan mode is on" in engine.model.requests[0].messages[-1].text
    assert not repo.has("a.txt")


@pytest.mark.bwrap
async def test_what_the_user_saves_during_a_read_only_command_is_not_the_agents_change(repo):
    waiting = sh("until test -e mine.txt; do sleep 0.02; done")
    async with opened(repo, [waiting], mode="plan", sandbox="bwrap") as engine:
        engine.send("Look around.")
        await until(lambda: logged(engine, ToolStarted))
        repo.write({"mine.txt": "mine"})
        await engine.wait()
    assert [(result.outcome, result.changes) for result in logged(engine, ToolFinished)] == [("ok", [])]


async def test_cancel_keeps_the_output_so_far_and_closes_the_calls_after_it(repo):
    async with opened(
        repo, [together(sh("echo early; touch made; sleep 600"), sh("touch later"))], mode="auto"
    ) as engine:
        items = engine.subscribe()
        engine.send("Go.")
        async for item in items:
            if isinstance(item, Output):
                break
        await until(lambda: repo.has("made"))
        engine.cancel()
        engine.cancel()
        assert await engine.wait() == "interrupted"
    first, second = logged(engine, ToolFinished)
    assert (first.outcome, second.outcome) == ("cancelled", "cancelled")
    assert "early" in first.text
    assert [change.path for change in first.changes] == ["made"]
    assert not repo.has("later")


async def test_a_tool_that_crashes_gives_a_result_and_a_log_entry(repo, home, monkeypatch):
    async def broken(*_):
        raise RuntimeError("a fault of ours")

    monkeypatch.setattr(Registry.built_in().get("glob"), "run", broken)
    engine = await run_turn(repo, [call("glob", pattern="*")])
    assert engine.state.status == "done"
    assert "agent-tui.log" in logged(engine, ToolFinished)[0].text
    assert "a fault of ours" in (home / "logs" / "agent-tui.log").read_text()


async def test_nothing_runs_without_a_checkpoint(repo, monkeypatch):
    async def no_space(*_):
        raise CheckpointError("The disk is full.")

    async with opened(repo, [sh("touch ran")], mode="auto") as engine:
        monkeypatch.setattr(engine.checkpoints, "snapshot", no_space)
        engine.send("Go.")
        assert await engine.wait() == "failed"
    assert engine.error == "The disk is full."
    assert not repo.has("ran")
    assert not engine.state.open_steps


async def test_a_known_key_reaches_neither_the_model_nor_the_store(repo, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    repo.commit({"notes.txt": f"key {KEY}\n"})
    script = [
        sh("cat notes.txt; cp notes.txt copy.txt"),
        call("read_file", path="notes.txt"),
        call("grep", pattern="key"),
    ]
    engine = await run_turn(repo, script, prompt=f"My key is {KEY}")
    assert KEY not in repr(engine.model.requests[-1])
    assert not [path for path in home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


async def test_an_on_demand_tool_is_declared_for_the_rest_of_the_session(repo):
    first = await run_turn(repo, [call("get_tool_schema", name="git_commit")])
    later = await run_turn(repo, session=first.id)
    declared = [[tool["name"] for tool in it.tools] for it in first.model.requests + later.model.requests]
    assert ["git_commit" in names for names in declared] == [False, True, True]


async def test_the_shell_keeps_its_folder_across_a_restart(repo):
    repo.commit({"src/a.txt": ""})
    first = await run_turn(repo, [sh("cd src")])
    later = await run_turn(repo, [sh("touch here")], session=first.id)
    assert later.state.status == "done"
    assert repo.has("src/here")


async def test_a_call_that_was_running_at_a_crash_is_never_run_again(repo):
    async with opened(repo, [sh("echo once >> log.txt; echo partial; sleep 600")], mode="auto") as engine:
        engine.send("Go.")
        await until(lambda: "partial" in engine.partial_output(1))
        at_the_crash = engine.state.seq
    with engine.store.transaction():
        engine.store.db.execute("DELETE FROM events WHERE seq > ?", [at_the_crash])
    resumed = await run_turn(repo, prompt=None, session=engine.id)
    [result] = logged(resumed, ToolFinished)
    assert result.outcome == "unknown"
    assert "partial" in result.text
    assert repo.read("log.txt") == b"once\n"


async def test_half_an_escape_in_a_call_does_not_break_the_log(repo):
    arguments = json.dumps({"command": "echo \ud83d"})
    engine = await run_turn(
        repo, [Reply(text="\ud83d", calls=[ToolCall(id="1", name="shell", arguments=arguments)])]
    )
    assert engine.state.status == "done"
    assert engine.store.events(engine.id) == engine.state.log


async def test_cancel_before_the_turn_has_begun_still_ends_it(repo):
    async with opened(repo, [lambda _: asyncio.Event().wait()]) as engine:
        engine.send("Go.")
        engine.cancel()
        assert await engine.wait() == "interrupted"
    assert engine.state.status == "interrupted"
