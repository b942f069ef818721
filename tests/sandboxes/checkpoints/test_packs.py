import subprocess

import pytest

from agent_tui_sandboxes.checkpoints.garbage_collection import collect_garbage, copy_checkpoints
from agent_tui_sandboxes.checkpoints.objects import CheckpointError, digest, framed, pack_pieces
from agent_tui_sandboxes.checkpoints.packs import imported_pack, write_pack
from tests.support.checkpoints import recording, stored


def record(mode, name, kind, data):
    return b"%s %s\0%s" % (mode, name, bytes.fromhex(digest(framed(kind, data))))


def pack_of(path, trees, blobs=()):
    """The last tree is the workspace. Gives the checkpoint's id."""
    top = record(b"40000", b"workspace", "tree", trees[-1])
    items = [*(("blob", blob) for blob in blobs), *(("tree", tree) for tree in (*trees, top))]
    path.write_bytes(b"".join(pack_pieces(len(items), items)))
    return digest(framed("tree", top))


async def test_a_pack_carries_checkpoints_but_no_secrets(repo, shadow, recorder, tmp_path):
    repo.commit({".env": "KEY=hunter2", "copy": "KEY=hunter2", "a.py": "sk-known"})
    await recorder.step("echo new > README.md; rm .env copy")
    left_out = write_pack(shadow, recorder.ids, tmp_path / "a.pack", lambda data: b"sk-known" in data)
    assert left_out == [".env", "a.py", "copy"]
    subprocess.run(["git", "index-pack", tmp_path / "a.pack"], cwd=repo.path, check=True, capture_output=True)
    other = tmp_path / "other" / "project"
    with imported_pack(other, tmp_path / "a.pack", recorder.ids):
        assert b"hunter2" not in stored(other) and b"sk-known" not in stored(other)
    async with recording(other, repo.workspace) as imported:
        imported.ranges = recorder.ranges
        assert list(await imported.undo()) == [".env", "copy"] and repo.read("README.md") == b"# Sample\n"


def refused(folder, pack, checkpoints, reason):
    with pytest.raises(CheckpointError, match=reason), imported_pack(folder, pack, checkpoints):
        pass
    assert list(folder.parent.iterdir()) == []


@pytest.mark.parametrize("name", [b"..", b".", b".git", b".GIT", b"git~1", b"/etc/x", b"a/b", b".agent-tui"])
def test_a_pack_with_a_hostile_name_is_refused(shadow, tmp_path, name):
    inner = record(b"100755", b"x", "blob", b"x")
    checkpoint = pack_of(tmp_path / "p", [inner, record(b"40000", name, "tree", inner)], [b"x"])
    refused(shadow, tmp_path / "p", [checkpoint], "holds the name")


def test_a_link_and_a_folder_of_one_name_are_refused(shadow, tmp_path):
    inner = record(b"100644", b"x", "blob", b"/")
    both = record(b"120000", b"a", "blob", b"/") + record(b"40000", b"a", "tree", inner)
    refused(shadow, tmp_path / "p", [pack_of(tmp_path / "p", [inner, both], [b"/"])], "holds the name")


def test_trees_that_unfold_into_billions_of_paths_are_refused(shadow, tmp_path):
    trees = [b""]
    for _ in range(40):
        trees.append(b"".join(record(b"40000", name, "tree", trees[-1]) for name in (b"a", b"b")))
    refused(shadow, tmp_path / "p", [pack_of(tmp_path / "p", trees)], "too many files")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: data[:20] + b"x" + data[21:], lambda _: b""]
)
def test_a_damaged_pack_is_refused(shadow, tmp_path, damage):
    checkpoint = pack_of(tmp_path / "p", [record(b"100644", b"x", "blob", b"x")], [b"x"])
    (tmp_path / "p").write_bytes(damage((tmp_path / "p").read_bytes()))
    refused(shadow, tmp_path / "p", [checkpoint], "damaged")


def test_a_pack_that_lacks_a_named_checkpoint_is_refused(shadow, tmp_path):
    refused(shadow, tmp_path / "p", [pack_of(tmp_path / "p", [b""]), "0" * 40], "missing")


async def test_collection_removes_what_only_dropped_sessions_used(repo, shadow):
    async with recording(shadow, repo.workspace, "kept") as kept:
        await kept.step("echo kept > README.md")
    async with recording(shadow, repo.workspace, "dropped") as dropped:
        await dropped.step("echo private-words > dropped-name", include=["dropped-name"])
        await dropped.step("rm dropped-name")
    assert b"private-words" in stored(shadow)
    assert collect_garbage(shadow, lambda: {"kept": kept.ids}) > 0
    assert b"private-words" not in stored(shadow) and not (shadow / "included" / "dropped").exists()
    async with recording(shadow, repo.workspace, "kept") as again:
        again.ranges = kept.ranges
        assert await again.undo() == {} and repo.read("README.md") == b"# Sample\n"


async def test_collection_spares_a_running_sessions_checkpoints_before_they_are_logged(
    repo, shadow, recorder
):
    await recorder.step("echo new > README.md")
    collect_garbage(shadow, dict)
    assert await recorder.undo() == {} and repo.read("README.md") == b"# Sample\n"


async def test_checkpoints_can_be_copied_to_another_projects_store(repo, shadow, recorder):
    await recorder.step("rm README.md")
    copy_checkpoints(shadow, shadow.with_name("other"), recorder.ids)
    async with recording(shadow.with_name("other"), repo.workspace) as moved:
        moved.ranges = recorder.ranges
        assert await moved.undo() == {} and repo.has("README.md")
