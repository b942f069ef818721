import pytest

from agent_tui.extensions.loop_detection.failures import HINTS, classify_output
from agent_tui.models.scripted import call
from agent_tui_sessions.events import Note, ToolFinished
from tests.support.engines import logged, opened, run_turn, together


def sh(command, **more):
    return call("shell", command=command, **more)


def notes(engine, topic):
    return [note.text for note in logged(engine, Note) if note.topic == topic]


def swap(old, new):
    return call("edit_file", path="README.md", old_string=old, new_string=new)


LOOPS = {
    "one call": [sh("false")],
    "two calls": [sh("false"), call("read_file", path="README.md")],
    "three calls": [sh("false"), sh("ls"), call("glob", pattern="*")],
    "four calls": [call("glob", pattern=f"*.{n}") for n in range(4)],
    "five calls": [call("glob", pattern=f"*.{n}") for n in range(5)],
    "invalid": [call("shell", wrong=1)],
    "denied": [sh("rm README.md")],
    "other timings": [sh("echo 1 failed in 0.$(od -An -N2 -tu2 /dev/urandom | tr -d ' ')s; false")],
    "edits that undo each other": [swap("Sample", "Other"), swap("Other", "Sample")],
    "in one reply": [together(call("glob", pattern="*"), call("glob", pattern="*"))],
}


@pytest.mark.parametrize("name", LOOPS)
async def test_a_loop_gets_one_nudge_and_then_a_stop(repo, name):
    engine = await run_turn(repo, LOOPS[name] * 30, deny=["shell(rm *)"])
    [nudge] = notes(engine, "loop")
    assert engine.state.status == "failed"
    assert len(engine.state.steps) <= 12
    assert any(nudge in message.text for message in engine.model.requests[-1].messages)


async def test_the_hand_off_says_where_things_stand(repo):
    plan = [{"text": "Write it", "status": "done"}, {"text": "Make it pass", "status": "pending"}]
    start = [call("update_plan", steps=plan), call("write_file", path="a.py", content="")]
    engine = await run_turn(repo, start + [sh("echo 1 failed; false")] * 20, prompt="Mend the pump.")
    for fact in ("Mend the pump.", "(failing test)", "Changed so far: a.py", "Still to do: Make it pass"):
        assert fact in engine.error


PROGRESS = {
    "a running job": [sh("sleep 600", background=True), *[call("command_output", step=1)] * 9],
    "sleep, then look": [sh("sleep 0.01"), sh("test -e ready")] * 6,
    "output that changes": [sh("od -An -N8 -tu8 /dev/urandom")] * 9,
    "edit and test": [sh("echo more >> README.md"), sh("false")] * 6,
}


@pytest.mark.parametrize("name", PROGRESS)
async def test_waiting_and_getting_somewhere_are_no_loop(repo, name):
    engine = await run_turn(repo, PROGRESS[name])
    assert (engine.state.status, notes(engine, "loop")) == ("done", [])


async def test_heeding_the_nudge_lets_the_turn_go_on(repo):
    engine = await run_turn(repo, [sh("false")] * 4 + [sh(f"echo {n}") for n in range(4)])
    assert (engine.state.status, len(notes(engine, "loop"))) == ("done", 1)


async def test_a_message_from_the_user_starts_the_count_anew(repo):
    async with opened(repo, [call("glob", pattern="*")] * 10, mode="auto") as engine:
        engine.send("Look.")
        assert await engine.wait() == "failed"
        engine.send("Look three more times.")
        assert await engine.wait() == "done"
    assert len(notes(engine, "loop")) == 1


@pytest.mark.parametrize(
    ("output", "code", "kind"),
    [
        ("FAILED tests/a.py - PermissionError: Permission denied", 1, "failing test"),
        ("test result: FAILED. 3 passed; 1 failed", 101, "failing test"),
        ("--- FAIL: TestSum", 1, "failing test"),
        ("/usr/bin/python3: No module named pytest", 1, "missing program"),
        ("touch: cannot touch '/etc/x': Read-only file system", 1, "denied"),
        ("ls: unrecognized option '--nope'", 2, "bad arguments"),
        ("", 124, "timeout"),
        ("3 passed, 0 failed", 1, None),
    ],
)
def test_failures_are_classified(output, code, kind):
    assert classify_output(output, code) == kind


async def test_each_kind_of_failure_gets_its_hint_once(repo):
    replies = [sh("echo 1 failed; false"), sh("echo 2 failed; false"), sh("rm a"), sh("rm b")]
    engine = await run_turn(repo, replies, deny=["shell(rm *)"])
    assert [HINTS["failing test"] in it.text for it in logged(engine, ToolFinished)] == [True, *[False] * 3]
    assert notes(engine, "hint") == [HINTS["denied"]]


async def test_a_hint_waits_until_the_tools_own_advice_has_not_helped(repo):
    replies = [sh("no-such-one"), sh("sleep 9", timeout=0.01), call("shell"), sh("no-such-two")]
    engine = await run_turn(repo, replies)
    assert ["[Hint" in it.text for it in logged(engine, ToolFinished)] == [False, False, False, True]
    assert notes(engine, "hint") == []


@pytest.mark.parametrize("patterns", ["abcdefgh", "a" * 50])
async def test_a_repeated_reply_with_many_calls_is_a_loop(repo, patterns):
    engine = await run_turn(repo, [together(*(call("glob", pattern=it) for it in patterns))] * 4)
    assert (engine.state.status, len(notes(engine, "loop"))) == ("failed", 1)
