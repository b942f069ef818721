import json

import pytest

from agent_tui.errors import UsageError
from agent_tui.models.scripted import call
from agent_tui_sessions.events import ApprovalRequested, Decided, ToolFinished
from agent_tui_sessions.records import Answer
from tests.support.engines import logged, next_approval, opened, run_turn

YES = Answer(approved=True)


def sh(command):
    return call("shell", command=command)


def retitle():
    return call("edit_file", path="README.md", old_string="Sample", new_string="Real")


async def answered(repo, replies, answer, meanwhile=lambda engine: None, **settings):
    async with opened(repo, replies, **settings) as engine:
        engine.send("Go.")
        request = await next_approval(engine)
        meanwhile(engine)
        engine.decide(request.seq, answer)
        assert await engine.wait() == "done"
    return engine


async def test_an_edit_waits_with_its_diff_and_runs_once_approved(repo):
    def nothing_written_yet(engine):
        assert repo.read("README.md") == b"# Sample\n"

    engine = await answered(repo, [retitle()], YES, nothing_written_yet)
    assert "+# Real" in logged(engine, ApprovalRequested)[0].diff
    assert repo.read("README.md") == b"# Real\n"


async def test_a_rejection_and_its_reason_go_back_to_the_model(repo):
    engine = await answered(repo, [sh("touch ran")], Answer(approved=False, reason="Use make."))
    assert "Use make." in engine.model.requests[-1].messages[-1].text
    assert not repo.has("ran")


async def test_a_file_saved_during_the_approval_is_left_alone(repo):
    engine = await answered(repo, [retitle()], YES, lambda _: repo.write({"README.md": "# Sample, mine\n"}))
    assert logged(engine, ToolFinished)[0].outcome == "error"
    assert repo.read("README.md") == b"# Sample, mine\n"


async def test_a_switch_to_plan_mode_holds_over_a_yes(repo):
    await answered(repo, [retitle()], YES, lambda engine: engine.set_mode("plan"))
    assert repo.read("README.md") == b"# Sample\n"


async def test_an_edited_call_runs_as_edited_and_the_model_is_told(repo):
    edited = Answer(approved=True, arguments=json.dumps({"command": "touch mine"}))
    engine = await answered(repo, [sh("touch theirs")], edited)
    assert (repo.has("mine"), repo.has("theirs")) == (True, False)
    assert "touch mine" in logged(engine, ToolFinished)[0].text


async def test_an_edited_call_is_still_subject_to_deny_rules(repo):
    edited = Answer(approved=True, arguments=json.dumps({"command": "rm README.md"}))
    await answered(repo, [sh("touch a")], edited, deny=["shell(rm *)"])
    assert repo.has("README.md")


async def test_an_invalid_edit_leaves_the_approval_open(repo):
    def edit_badly(engine):
        with pytest.raises(UsageError):
            engine.decide(min(engine.state.approvals), Answer(approved=True, arguments="{"))

    await answered(repo, [sh("touch ran")], YES, edit_badly)
    assert repo.has("ran")


async def test_only_the_accepted_hunks_are_written(repo):
    repo.commit({"a.txt": "old\n" + "same\n" * 20 + "old\n"})
    edit = call("edit_file", path="a.txt", old_string="old", new_string="new", replace_all=True)
    await answered(repo, [edit], Answer(approved=True, hunks=[1]))
    assert repo.read("a.txt") == b"old\n" + b"same\n" * 20 + b"new\n"


async def test_an_approval_is_still_waiting_after_a_restart(repo):
    async with opened(repo, [sh("echo once >> log.txt")]) as first:
        first.send("Go.")
        request = await next_approval(first)
    assert first.state.status == "paused"
    async with opened(repo, session=first.id) as later:
        later.carry_on()
        later.decide(request.seq, YES)
        assert await later.wait() == "done"
    assert repo.read("log.txt") == b"once\n"
    assert len(logged(later, ApprovalRequested)) == 1


async def test_a_new_message_drops_the_waiting_call(repo):
    paused = await run_turn(repo, [sh("touch ran")], mode="ask", batch=True)
    later = await run_turn(repo, prompt="Never mind.", session=paused.id)
    assert [result.outcome for result in logged(later, ToolFinished)] == ["cancelled"]
    assert not later.state.approvals
    assert not repo.has("ran")


async def test_cancel_answers_the_waiting_call(repo):
    async with opened(repo, [sh("touch ran")]) as engine:
        engine.send("Go.")
        request = await next_approval(engine)
        engine.cancel()
        await engine.wait()
        with pytest.raises(UsageError, match="no longer"):
            engine.decide(request.seq, YES)
    assert not repo.has("ran")


async def test_on_ask_deny_refuses_and_goes_on(repo):
    engine = await run_turn(repo, [sh("touch ran")], mode="ask", batch=True, on_ask="deny")
    assert [(it.allowed, it.by) for it in logged(engine, Decided)] == [(False, "batch")]
    assert engine.state.status == "done"


async def test_always_for_the_session_lasts_until_it_is_revoked(repo):
    first = await answered(repo, [sh("make -v"), sh("make -v")], Answer(approved=True, always="session"))
    [(scope, rule)] = first.standing_rules()
    assert scope == "session"

    async def status_of(session):
        engine = await run_turn(repo, [sh("make -v")], session=session, mode="ask", batch=True)
        return engine.state.status

    assert (await status_of(first.id), await status_of(None)) == ("done", "paused")
    async with opened(repo, session=first.id) as engine:
        engine.revoke(rule)
    assert await status_of(first.id) == "paused"


async def test_always_for_the_project_reaches_new_sessions_until_it_is_revoked(repo):
    first = await answered(repo, [sh("make -v")], Answer(approved=True, always="project"))
    later = await run_turn(repo, [sh("make -v")], mode="ask", batch=True)
    assert later.state.status == "done"
    later.revoke(first.standing_rules()[0][1])
    assert (await run_turn(repo, [sh("make -v")], mode="ask", batch=True)).state.status == "paused"


async def test_a_key_typed_into_an_edited_call_is_not_stored(repo, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-0123456789")
    edited = Answer(approved=True, arguments=json.dumps({"command": "echo a-key-0123456789"}))
    engine = await answered(repo, [sh("touch ran")], edited)
    assert not any("a-key-0123456789" in event.model_dump_json() for event in engine.state.log)
