"""Going back over secret files, which no checkpoint holds."""

import pytest

from agent_tui.util.units import uncovered_line
from agent_tui_sandboxes.checkpoints.garbage_collection import collect_garbage
from tests.support.checkpoints import listed, picture, stored
from tests.support.engines import opened
from tests.support.history import ScriptedHistory, sh

KEY = "umask 077; mkdir -p keys; echo made-$((6 * 7))-up > keys/dev.key"


@pytest.fixture(params=["local", pytest.param("bwrap", marks=pytest.mark.bwrap)])
async def history(repo, request):
    repo.commit({".env.example": "A=\n", ".gitignore": ".env\n"})
    async with opened(repo, mode="auto", sandbox=request.param) as engine:
        yield ScriptedHistory(engine)


@pytest.mark.parametrize(
    "commands",
    [
        [KEY],
        [KEY, "mv keys/dev.key other.key"],
        ["cp .env.example .env", "echo B=made-$((6 * 7))-up >> .env"],
    ],
)
async def test_undo_takes_back_a_secret_file_that_commands_made_and_redo_returns_it(repo, history, commands):
    before = picture(repo.path)
    await history.turn(*map(sh, commands))
    after = picture(repo.path)
    assert b"made-42-up" in repr(after).encode()
    for kind, expected in [("undo", before), ("redo", after)] * 2:
        restored = await history.go(kind)
        assert (picture(repo.path), restored.conflicts, len(restored.changes)) == (expected, [], 1)
    assert (
        b"made-42-up"
        not in stored(history.checkpoints.objects.folder) + repr(history.engine.state.log).encode()
    )


async def test_a_secret_file_that_the_user_has_changed_since_stays(repo, history):
    await history.turn(sh(f"{KEY}; touch other"))
    repo.write({"keys/dev.key": "my own key"})
    await history.turn(sh("touch later"))
    await history.go("rewind", 0)
    assert (repo.read("keys/dev.key"), repo.has("other")) == (b"my own key", False)


async def test_redo_does_not_replace_a_secret_that_the_user_has_saved_since(repo, history):
    await history.turn(sh(KEY))
    await history.go("undo")
    repo.write({"keys/dev.key": "my own key"})
    await history.go("redo")
    assert repo.read("keys/dev.key") == b"my own key"


async def test_the_copy_of_a_secret_file_is_private_and_goes_with_the_session(repo, history):
    await history.turn(sh(KEY))
    (note,) = history.last_result.uncovered
    assert uncovered_line(note) == "Created the secret file keys/dev.key, which undo removes"
    plan = await history.plan_undo()
    assert (listed(plan.changes), plan.uncovered) == ({"keys/dev.key": "deleted"}, [])
    assert plan.unsure == ([] if history.engine.sandbox.isolated else ["keys/dev.key"])
    await history.apply(plan)
    await history.go("recovery", ["keys/dev.key"])
    assert repo.read("keys/dev.key") == b"made-42-up\n"
    folder = history.checkpoints.objects.folder
    assert [path for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077] == []
    await history.checkpoints.close()
    (copy,) = folder.glob("secrets/*")
    collect_garbage(folder, dict)
    assert not copy.exists()
