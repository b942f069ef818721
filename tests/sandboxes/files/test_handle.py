import asyncio
import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_tui_sandboxes.errors import Denied, SandboxError
from agent_tui_sandboxes.files import confinement
from tests.support.tools import files_of


def lay_out(top):
    """A workspace with links that lead out of it and into `.git`, where every file says `private`."""
    for name in ("root/sub", "root/.git", "outside", "root-2"):
        (top / name).mkdir(parents=True)
        (top / name / "file").write_text("public" if name == "root/sub" else "private")
    for name, target in {
        "out": top / "outside",
        "up": "..",
        "git": ".git",
        "dangling": "../outside/new",
    }.items():
        (top / "root" / name).symlink_to(target)
    return files_of(top / "root")


def guarded_content(top):
    folders = (top, top / "outside", top / "root-2", top / "root/.git")
    return {path: path.is_file() and path.read_text() for folder in folders for path in folder.iterdir()}


async def overwrite(files, path):
    await files.write(path, b"changed", await files.fingerprint(path))


NAMES = ["..", ".", "", "root", "root-2", "outside", "sub", "out", "up", "git", ".git", "dangling", "new"]


@settings(max_examples=200)
@given(
    st.booleans(), st.lists(st.sampled_from(NAMES), max_size=4), st.sampled_from(["file", "new", "dangling"])
)
def test_no_path_reads_outside_the_workspace_or_writes_outside_it_or_in_git(is_absolute, folders, name):
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder).resolve() / "top"
        files, before = lay_out(top), guarded_content(top)
        path = "/".join([str(top) if is_absolute else ".", *folders, name])
        with suppress(SandboxError):
            if asyncio.run(files.read(path)) == b"private":
                assert (top / "root" / path).resolve() == top / "root/.git/file"
        with suppress(SandboxError):
            asyncio.run(overwrite(files, path))
        assert guarded_content(top) == before


@pytest.mark.parametrize("swapped", ["sub", "sub/file"])
@pytest.mark.parametrize("judgements", [1, 2])
@pytest.mark.parametrize("target", ["outside", "root/.git"])
async def test_a_link_swapped_in_after_the_check_leads_nowhere(
    tmp_path, monkeypatch, swapped, judgements, target
):
    top = tmp_path.resolve()
    files, before = lay_out(top), guarded_content(top)
    expected = await files.fingerprint("sub/file")
    resolve, resolved = confinement.resolve, []

    def resolve_then_swap(*arguments):
        resolved.append(resolve(*arguments))
        if len(resolved) == judgements:
            (top / "root" / swapped).rename(top / "root/moved")
            (top / "root" / swapped).symlink_to(top / swapped.replace("sub", target))
        return resolved[-1]

    monkeypatch.setattr(confinement, "resolve", resolve_then_swap)
    with suppress(SandboxError):
        await files.write("sub/file", b"changed", expected)
    assert (top / "root/moved").exists()
    assert guarded_content(top) == before


@pytest.mark.parametrize("swapped", ["sub", "sub/file"])
async def test_a_link_swapped_in_after_the_check_is_not_read(tmp_path, swapped):
    top = tmp_path.resolve()
    plain = lay_out(top)

    def swap(_):
        (top / "root" / swapped).rename(top / "root/moved")
        (top / "root" / swapped).symlink_to(top / swapped.replace("sub", "outside"))
        return False

    with pytest.raises(SandboxError, match="cannot be reached"):
        await type(plain)(plain.workspace, plain.capabilities, is_hidden=swap).read("sub/file")


@pytest.mark.parametrize(
    "path",
    [
        ".git",
        ".GIT/config",
        "a/b/.git/hooks/x",
        ".g\u200cit/x",
        ".git./x",
        "GIT~1/x",
        "a/.Agent-TUI/x",
        "git/x",
    ],
)
async def test_protected_folders_are_read_only_under_every_spelling(tmp_path, path):
    with pytest.raises(Denied, match="read-only"):
        await lay_out(tmp_path.resolve()).write(path, b"", None)


async def test_a_git_folder_under_another_name_is_read_only_too(repo):
    repo.git("init", "-q", "--separate-git-dir", "history")
    files = files_of(repo.path)
    with pytest.raises(Denied, match="read-only"):
        await files.write("history/hooks/pre-commit", b"", None)
    await files.write(".github/.gitignore", b"x", None)
    assert repo.read(".github/.gitignore") == b"x"


async def test_a_name_is_judged_as_it_is_spelled_on_disk(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("secret")
    # As on a file system that ignores case.
    monkeypatch.setattr(os.path, "lexists", lambda path: Path(path).name.lower() == ".env")
    with pytest.raises(Denied, match=r"read\(\.env\)"):
        await files_of(tmp_path.resolve()).read(".ENV")


async def test_an_added_folder_is_open_and_home_is_not(tmp_path):
    top = tmp_path.resolve()
    lay_out(top)
    files = files_of(top / "root", added=[top / "outside"])
    assert await files.locate("out/file", writing=True) == str(top / "outside/file")
    with pytest.raises(Denied, match="--add-dir"):
        await files.locate("~/file")


async def test_a_narrowed_handle_cannot_be_widened(tmp_path):
    files = lay_out(tmp_path.resolve())
    narrow = files.narrowed(files.capabilities.narrow(read=["sub"], write=[])).narrowed(files.capabilities)
    assert await narrow.read("sub/file") == b"public"
    with pytest.raises(Denied, match="may not be read"):
        await narrow.read(".git/file")
    with pytest.raises(Denied, match="may not be written"):
        await overwrite(narrow, "sub/file")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_text("the old content")
    return tmp_path.resolve() / "file"


async def test_a_write_is_atomic_and_keeps_mode_and_link(file):
    file.chmod(0o751)
    file.with_name("link").symlink_to("file")
    with file.open() as reader:
        await overwrite(files_of(file.parent), "link")
        assert reader.read() == "the old content"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("changed", 0o751)
    assert {path.name: path.is_symlink() for path in file.parent.iterdir()} == {"file": False, "link": True}


async def test_a_write_keeps_hard_links(file):
    os.link(file, file.with_name("twin"))
    await overwrite(files_of(file.parent), "file")
    assert {path.name: path.read_text() for path in file.parent.iterdir()} == {
        "file": "changed",
        "twin": "changed",
    }


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
async def test_a_write_keeps_the_owner(file):
    os.chown(file, 1234, 5678)
    await overwrite(files_of(file.parent), "file")
    assert (file.stat().st_uid, file.stat().st_gid) == (1234, 5678)


@pytest.mark.skipif(os.getuid() == 0, reason="permissions do not stop root")
async def test_a_read_only_file_is_refused_and_a_read_only_folder_is_no_obstacle(file):
    file.chmod(0o444)
    with pytest.raises(SandboxError, match="permissions"):
        await overwrite(files_of(file.parent), "file")
    file.chmod(0o644)
    file.parent.chmod(0o555)
    await overwrite(files_of(file.parent), "file")
    file.parent.chmod(0o755)
    assert file.read_text() == "changed"


async def test_a_full_disk_leaves_the_file_as_it_was(file, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(SandboxError, match="No space left"):
        await overwrite(files_of(file.parent), "file")
    assert [path.read_text() for path in file.parent.iterdir()] == ["the old content"]
