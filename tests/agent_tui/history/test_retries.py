"""An undo or redo that could not finish is tried again, rather than passed over."""

import pytest

from agent_tui_sandboxes.checkpoints import restore
from agent_tui_sessions.errors import StoreError
from tests.support.engines import opened
from tests.support.history import ScriptedHistory, edit, sh


@pytest.fixture
async def history(repo):
    async with opened(repo, mode="auto") as engine:
        history = ScriptedHistory(engine)
        await history.turn(sh("echo wanted > first"))
        await history.turn(
            edit("README.md", "Sample", "Agent"), sh("mkdir d; echo x > d/second; echo y > third")
        )
        yield history


def state(repo):
    return repo.read("README.md").decode().strip("# \n"), repo.has("first"), repo.has("d"), repo.has("third")


async def test_an_undo_stays_on_its_turn_until_the_conflict_is_out_of_the_way(repo, history):
    repo.write({"README.md": "# Mine\n", "d/second": "mine"})
    for _ in range(2):
        assert (await history.go("undo")).pending == ["README.md", "d/second"]
        assert state(repo) == ("Mine", True, True, False)
    repo.write({"README.md": "# Agent\n", "d/second": "x\n", "third": "y\n"})
    plan = await history.plan_undo()
    await history.apply(plan)
    assert plan.summary.startswith("Undo the rest of the turn") and state(repo) == (
        "Sample",
        True,
        False,
        True,
    )
    await history.go("redo")
    assert state(repo) == ("Agent", True, True, True)


async def test_conflicts_can_be_skipped_to_go_further_back(repo, history):
    repo.write({"README.md": "# Mine\n"})
    await history.go("undo")
    assert not (await history.apply(await history.plan_undo(), skip_conflicts=True)).pending
    assert state(repo) == ("Mine", True, False, False)
    await history.go("undo")
    assert state(repo) == ("Mine", False, False, False)


async def test_a_redo_that_met_a_conflict_is_tried_again(repo, history):
    await history.go("undo")
    await history.go("undo")
    repo.write({"first": "mine"})
    assert (await history.go("redo")).pending == ["first"]
    (repo.path / "first").unlink()
    await history.go("redo")
    assert state(repo) == ("Sample", True, False, False)
    await history.go("redo")
    assert state(repo) == ("Agent", True, True, True)


async def test_a_rewind_that_met_a_conflict_can_be_repeated(repo, history):
    repo.write({"README.md": "# Mine\n"})
    assert (await history.go("rewind", 1)).conflicts
    repo.write({"README.md": "# Agent\n"})
    assert not (await history.go("rewind", 1)).conflicts and state(repo) == ("Sample", True, False, False)


async def test_a_file_that_could_not_be_written_is_tried_again(repo, history, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(restore, "_make", full)
        assert (await history.go("undo")).pending == ["README.md"]
    await history.go("undo")
    assert state(repo) == ("Sample", True, False, False)


async def test_an_undo_that_did_not_reach_the_log_does_not_make_the_next_go_further(
    repo, history, monkeypatch
):
    def full(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(history.journal, "append", full)
        await history.go("undo")
    assert not (await history.go("undo")).changes and state(repo) == ("Sample", True, False, False)
    await history.go("undo")
    assert not repo.has("first")


async def test_a_renamed_file_keeps_its_new_name_while_the_old_one_is_taken(repo, history):
    await history.turn(sh("mv first renamed"))
    repo.write({"first": "mine"})
    assert (await history.go("undo")).pending == ["first", "renamed"] and repo.read("renamed") == b"wanted\n"


async def test_files_that_are_saved_in_the_middle_of_a_restore_outlast_it_and_its_redo(
    repo, history, monkeypatch
):
    make, saved = restore._make, {"README.md": b"Mine", "essay": b"Mine"}
    with monkeypatch.context() as patch:
        patch.setattr(restore, "_make", lambda *given: (make(*given), repo.write(saved)))
        restored = await history.go("undo")
    assert restored.pending == ["README.md"] and [it.path for it in restored.changes] == ["d/second", "third"]
    await history.go("redo")
    assert {name: repo.read(name) for name in saved} == saved and repo.has("third")
