import os
import time
from contextlib import asynccontextmanager, closing

import pytest

from agent_tui.core.changes.file_log import drift
from agent_tui.history.compare import first_difference
from agent_tui.models.scripted import call
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.files.diffs import split_hunks
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import Configured, ModelResponse, ToolStarted, UserMessage
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import ToolCall
from agent_tui_sessions.state import State
from tests.support.checkpoints import listed, picture
from tests.support.engines import logged, next_approval, opened, run_turn, together
from tests.support.history import ScriptedHistory, edit, sh

LINES = "".join(f"line {number}\n" for number in range(40))


@pytest.fixture
async def history(repo):
    async with opened(repo, mode="auto") as engine:
        yield ScriptedHistory(engine)


def text_of(messages):
    return "\n".join(message.text for message in messages[1:])


def assert_each_call_has_one_result(messages):
    calls = [made.id for message in messages for made in message.calls]
    assert calls == [message.call.id for message in messages if message.role == "tool"]


async def test_undo_walks_back_through_turns_and_redo_forward(repo, history):
    pictures = [picture(repo.path)]
    for replies in ([sh("echo 1 > a"), sh("echo 2 >> a")], [sh("rm a; echo b > b")]):
        await history.turn(*replies)
        pictures.append(picture(repo.path))
    await history.turn(sh("ls"))
    for kind, expected in [("undo", 1), ("undo", 0), ("redo", 1), ("undo", 0), ("redo", 1), ("redo", 2)]:
        await history.go(kind)
        assert picture(repo.path) == pictures[expected]
    with pytest.raises(SessionError, match="nothing to redo"):
        await history.plan_redo()


async def test_new_changes_end_redo_and_undo_ends_at_the_start(history):
    await history.turn(sh("touch a"))
    await history.go("undo")
    with pytest.raises(SessionError, match="nothing to undo"):
        await history.plan_undo()
    await history.turn(sh("touch b"))
    with pytest.raises(SessionError, match="nothing to redo"):
        await history.plan_redo()


async def test_a_plan_changes_nothing_and_the_model_is_told_once_it_is_applied(repo, history):
    await history.turn(sh("echo agent > README.md; touch new"), prompt="Spoil it.")
    repo.write({"new": "mine"})
    plan = await history.plan_undo()
    assert plan.summary == 'Undo the turn "Spoil it."' and "+# Sample" in plan.diff
    assert repo.read("README.md") == b"agent\n"
    await history.apply(plan)
    told = text_of(await history.turn())
    assert "README.md (modified)" in told and "new: it has been changed since" in told


async def test_a_plan_is_refused_once_the_session_has_moved_on(history):
    await history.turn(sh("touch a"))
    plan = await history.plan_undo()
    await history.turn()
    with pytest.raises(SessionError, match="moved on"):
        await history.apply(plan)


async def test_ignored_files_are_undone_and_listed_whoever_changed_them(repo, history):
    repo.write({".gitignore": "*.local\n", "a.local": "mine\n", "b.local": "mine\n"})
    await history.turn(edit("a.local", "mine", "agent"), sh("rm b.local"))
    plan = await history.plan_undo()
    restored = await history.apply(plan)
    assert repo.read("a.local") == repo.read("b.local") == b"mine\n"
    assert [it.path for it in plan.changes] == [it.path for it in restored.changes] == ["a.local", "b.local"]
    assert "b.local" not in plan.diff


async def test_rewind_into_a_reply_closes_its_other_calls(repo, history):
    await history.turn(together(sh("touch one"), sh("touch two"), sh("touch three")), sh("touch four"))
    await history.go("rewind", 1)
    assert sorted(os.listdir(repo.path)) == [".git", "README.md", "one"]
    messages = await history.turn(sh("touch five"))
    assert_each_call_has_one_result(messages)
    assert not repo.has("two") and "touch four" not in str(messages)
    assert list(history.journal.state.steps) == [1, 2, 3, 5]


async def test_undo_takes_back_a_rewind_and_redo_repeats_it(repo, history):
    await history.turn(sh("touch one"), sh("touch two"))
    for kind, arguments, steps in [
        ("rewind", [0], []),
        ("undo", [], [1, 2]),
        ("redo", [], []),
        ("undo", [], [1, 2]),
    ]:
        await history.go(kind, *arguments)
        assert list(history.journal.state.steps) == steps and repo.has("two") == bool(steps)


async def test_rewind_reaches_a_step_that_was_rewound_away(repo, history):
    await history.turn(sh("echo 1 > a"), sh("echo 2 > a"))
    await history.go("rewind", 1)
    await history.turn(sh("echo 3 > a"))
    await history.go("rewind", 2)
    assert repo.read("a") == b"2\n" and list(history.journal.state.steps) == [1, 2]


async def test_files_and_conversation_can_be_rewound_apart(repo, history):
    await history.turn(sh("touch one"), sh("touch two"))
    await history.go("rewind", 1, files=False)
    assert repo.has("two") and "no longer see here: two" in text_of(await history.turn())
    await history.go("rewind", 0, conversation=False)
    assert not repo.has("one") and not repo.has("two") and list(history.journal.state.steps) == [1]


@pytest.mark.parametrize("turn", [0, 1])
async def test_a_turn_is_rewound_with_its_prompt(repo, history, turn):
    await history.turn(sh("touch one"), prompt="First.")
    await history.turn(sh("touch two"), prompt="Second.")
    await history.go("rewind_turn", logged(history.engine, UserMessage)[turn].seq)
    messages = await history.turn()
    assert messages[0].text and (repo.has("one"), repo.has("two")) == (turn == 1, False)
    assert ("touch one" in str(messages), "Second." in text_of(messages)) == (turn == 1, False)


async def test_an_unknown_step_is_refused_with_the_known_ones(history):
    await history.turn(sh("true"))
    with pytest.raises(SessionError, match=r"no step 7\. Its steps are 0 to 1"):
        await history.plan_rewind(7)


async def test_undo_leaves_a_pending_approval_pending(repo):
    async with opened(repo, [edit("README.md", "Sample", "Other"), sh("touch a")], mode="edit") as engine:
        engine.send("Go.")
        await next_approval(engine)
    async with opened(repo, session=engine.id) as engine:
        await ScriptedHistory(engine).go("undo")
        assert repo.read("README.md") == b"# Sample\n" and len(engine.state.approvals) == 1


async def test_undoing_a_rewind_brings_back_the_call_that_waited(repo, store):
    async with opened(repo, [edit("README.md", "Sample", "Other"), sh("touch a")], mode="edit") as engine:
        engine.send("Go.")
        request = await next_approval(engine)
    async with opened(repo, session=engine.id) as engine:
        await ScriptedHistory(engine).go("rewind", 0)
        assert not engine.state.approvals
        await ScriptedHistory(engine).go("undo")
        assert list(engine.state.approvals.values()) == [request]
    assert store.find(engine.id).status == "paused"


async def test_the_sessions_diff_leaves_out_the_users_edits_and_hunks_can_be_reverted(repo, history):
    repo.write({"f": LINES})
    await history.turn(
        edit("f", "line 2\n", "two\n"), edit("f", "line 35\n", "late\n"), sh("mkdir d; touch d/new")
    )
    repo.write({"f": repo.read("f").replace(b"line 20\n", b"mine\n"), "other": "mine"})
    diffs = await history.session_diff()
    assert listed(diffs) == {"d/new": "added", "f": "modified"} and len(split_hunks(diffs[1].diff)) == 2
    await history.go("revert", "f", [1])
    assert repo.read("f").decode() == LINES.replace("line 2\n", "two\n").replace("line 20\n", "mine\n")
    await history.go("revert", "d/new")
    assert listed(await history.session_diff()) == {"f": "modified"}
    await history.go("undo")
    assert repo.has("d/new")
    with pytest.raises(SessionError, match="no such hunk"):
        await history.plan_revert("f", [5])


async def test_a_fork_goes_on_from_its_step_and_can_undo_what_it_inherited(repo, history):
    await history.turn(together(sh("touch one"), sh("touch two")))
    fork = history.fork(1)
    assert repo.has("two") and list(history.journal.state.steps) == [1, 2]
    async with opened(repo, session=fork) as engine:
        assert await drift(engine.parts.journal, engine.checkpoints) == ["two"]
        assert_each_call_has_one_result(await ScriptedHistory(engine).turn())
        await ScriptedHistory(engine).go("undo")
    assert (repo.has("one"), repo.has("two")) == (False, True)


@asynccontextmanager
async def crashed_in_a_step(repo, store):
    """A log that ends with the start of a command."""
    project = store.project_at(repo.path, repo.workspace.identity)
    with closing(Journal.create(store, project)) as journal:
        checkpoints = Checkpoints(store.checkpoint_folder(project), repo.workspace, journal.id)
        journal.append(Configured(workspace=str(repo.path), model="", mode="auto", sandbox="local"))
        journal.append(UserMessage(text="Go."))
        made = ToolCall(id="a", name="shell", arguments='{"command": "work"}', step=1)
        journal.append(ModelResponse(model="m", calls=[made]))
        before = await checkpoints.snapshot()
        journal.append(ToolStarted(step=1, tool="shell", title="work", checkpoint=before.id))
        yield journal.id
        await checkpoints.close()


@pytest.mark.parametrize("resumed", [False, True])
async def test_a_step_that_a_crash_cut_short_is_undone_but_not_what_came_long_after(repo, store, resumed):
    async with crashed_in_a_step(repo, store) as session:
        repo.write({"README.md": "half", "later": "mine"})
        os.utime(repo.path / "later", (time.time() + 3600,) * 2)
    if resumed:
        await run_turn(repo, prompt=None, session=session)
    async with opened(repo, session=session) as engine:
        plan = await ScriptedHistory(engine).plan_undo()
        await ScriptedHistory(engine).apply(plan)
    assert repo.read("README.md") == b"# Sample\n" and repo.has("later") and "cut short" in plan.uncovered[0]


async def test_the_shell_returns_to_the_folder_that_it_had_at_the_rewinds_step(repo, history):
    await history.turn(sh("mkdir -p a/b; cd a"), sh("cd b"))
    for step, name in [(1, "a/here"), (0, "here")]:
        await history.go("rewind", step, files=False)
        await history.turn(sh("touch here"))
        assert repo.has(name)


async def test_the_model_hears_of_the_users_edits_although_an_undo_came_after_them(repo, history):
    await history.turn(sh("touch a"))
    repo.write({"before": "mine"})
    await history.go("undo")
    repo.write({"after": "mine"})
    assert await drift(history.journal, history.checkpoints) == ["after", "before"]


async def test_two_runs_part_at_their_first_unlike_call_or_result(repo):
    async def run(*replies):
        return State((await run_turn(repo, replies)).state.log)

    read = call("read_file", path="README.md")
    first, second = await run(read, sh("test -e a")), await run(read, sh("touch a"))
    third = await run(read, sh("test -e a"))
    assert first_difference(first, first) is None
    parting = first_difference(first, second)
    assert (parting.shared_steps, parting.a.what, parting.b.step) == (1, "call", 2)
    parting = first_difference(first, third)
    assert (parting.shared_steps, parting.a.text, parting.b.text) == (1, "error, exit 1", "ok, exit 0")


async def test_step_0_exists_before_there_is_any_other(store, history):
    await history.turn(prompt="Just talk.")
    assert State(store.events(history.fork(0))).turn.text == "Just talk."
