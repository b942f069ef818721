"""An undo or redo that could not finish is tried again, rather than passed over."""

import pytest

from agent_tui_sandboxes.checkpoints import restore
from agent_tui_sessions.errors import StoreError
from tests.support.engines import opened
from tests.support.history import Trip, edit, sh


@pytest.fixture
async def trip(repo):
    async with opened(repo, mode="auto") as engine:
        trip = Trip(engine)
        await trip.turn(sh("echo wanted > first"))
        await trip.turn(
            edit("README.md", "Sample", "Agent"), sh("mkdir d; echo x > d/second; echo y > third")
        )
        yield trip


def state(repo):
    return repo.read("README.md").decode().strip("# \n"), repo.has("first"), repo.has("d"), repo.has("third")


async def test_an_undo_stays_on_its_turn_until_the_conflict_is_out_of_the_way(repo, trip):
    repo.write({"README.md": "# Mine\n", "d/second": "mine"})
    for _ in range(2):
        assert (await trip.go("undo")).pending == ["README.md", "d/second"]
        assert state(repo) == ("Mine", True, True, False)
    repo.write({"README.md": "# Agent\n", "d/second": "x\n", "third": "y\n"})
    plan = await trip.plan_undo()
    await trip.apply(plan)
    assert plan.summary.startswith("Undo the rest of the turn") and state(repo) == (
        "Sample",
        True,
        False,
        True,
    )
    await trip.go("redo")
    assert state(repo) == ("Agent", True, True, True)


async def test_conflicts_can_be_skipped_to_go_further_back(repo, trip):
    repo.write({"README.md": "# Mine\n"})
    await trip.go("undo")
    assert not (await trip.apply(await trip.plan_undo(), skip_conflicts=True)).pending
    assert state(repo) == ("Mine", True, False, False)
    await trip.go("undo")
    assert state(repo) == ("Mine", False, False, False)


async def test_a_redo_that_met_a_conflict_is_tried_again(repo, trip):
    await trip.go("undo")
    await trip.go("undo")
    repo.write({"first": "mine"})
    assert (await trip.go("redo")).pending == ["first"]
    (repo.path / "first").unlink()
    await trip.go("redo")
    assert state(repo) == ("Sample", True, False, False)
    await trip.go("redo")
    assert state(repo) == ("Agent", True, True, True)


async def test_a_rewind_that_met_a_conflict_can_be_repeated(repo, trip):
    repo.write({"README.md": "# Mine\n"})
    assert (await trip.go("rewind", 1)).conflicts
    repo.write({"README.md": "# Agent\n"})
    assert not (await trip.go("rewind", 1)).conflicts and state(repo) == ("Sample", True, False, False)


async def test_a_file_that_could_not_be_written_is_tried_again(repo, trip, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(restore, "_make", full)
        assert (await trip.go("undo")).pending == ["README.md"]
    await trip.go("undo")
    assert state(repo) == ("Sample", True, False, False)


async def test_an_undo_that_did_not_reach_the_log_does_not_make_the_next_go_further(repo, trip, monkeypatch):
    def full(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(trip.journal, "append", full)
        await trip.go("undo")
    assert not (await trip.go("undo")).changes and state(repo) == ("Sample", True, False, False)
    await trip.go("undo")
    assert not repo.has("first")


async def test_a_renamed_file_keeps_its_new_name_while_the_old_one_is_taken(repo, trip):
    await trip.turn(sh("mv first renamed"))
    repo.write({"first": "mine"})
    assert (await trip.go("undo")).pending == ["first", "renamed"] and repo.read("renamed") == b"wanted\n"


async def test_files_that_are_saved_in_the_middle_of_a_restore_outlast_it_and_its_redo(
    repo, trip, monkeypatch
):
    make, saved = restore._make, {"README.md": b"Mine", "essay": b"Mine"}
    with monkeypatch.context() as patch:
        patch.setattr(restore, "_make", lambda *given: (make(*given), repo.write(saved)))
        restored = await trip.go("undo")
    assert restored.pending == ["README.md"] and [it.path for it in restored.changes] == ["d/second", "third"]
    await trip.go("redo")
    assert {name: repo.read(name) for name in saved} == saved and repo.has("third")
