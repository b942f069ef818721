import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui_sandboxes.checkpoints import contents
from agent_tui_sandboxes.checkpoints.restore import FileRestorer
from agent_tui_sandboxes.checkpoints.trees import Difference, Entry
from agent_tui_sandboxes.workspace import Workspace
from tests.support.checkpoints import picture, recording, sh

LINES = "".join(f"line {number}\n" for number in range(20))


async def test_bytes_modes_links_and_empty_folders_come_back(repo, recorder):
    repo.write({".gitattributes": "* text=auto eol=lf ident\n", "crlf": b"$Id$\r\n\xff", "d/key": "k"})
    sh(repo.path, "chmod 600 d/key; chmod 750 d; chmod 444 crlf; ln -s nowhere link; mkdir empty")
    before = picture(repo.path)
    await recorder.step("rm -rf d crlf link empty; mkdir -p new/deep; touch new/deep/f; chmod 755 README.md")
    assert await recorder.undo() == {} and picture(repo.path) == before


@pytest.mark.parametrize("name", ["-rf", "a\nb", "tab\t*", " é 猫", "a\\b", ":(top)", "caf\udce9"])
async def test_odd_names_come_back(repo, recorder, name):
    if sys.platform == "darwin" and "\udce9" in name:
        pytest.skip("APFS takes only UTF-8 names")
    repo.write({f"{name}/{name}": "1"})
    (repo.path / name / name).chmod(0o600)
    before = picture(repo.path)
    await recorder.step(lambda: shutil.rmtree(repo.path / name))
    assert await recorder.undo() == {} and picture(repo.path) == before


async def test_the_users_edits_between_and_after_steps_are_merged(repo, recorder):
    repo.write({"f": LINES})

    def change(old, new):
        return lambda: repo.write({"f": repo.read("f").replace(old, new)})

    await recorder.step(change(b"line 2\n", b"agent\n"))
    change(b"line 8\n", b"mine \xff\r\n")()
    await recorder.step(change(b"line 13\n", b""))
    change(b"line 19\n", b"also mine")()
    (repo.path / "f").chmod(0o600)
    assert await recorder.undo() == {}
    assert repo.read("f") == LINES.encode().replace(b"line 8\n", b"mine \xff\r\n").replace(
        b"line 19\n", b"also mine"
    )
    assert (repo.path / "f").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("agent", "user", "path"),
    [
        ("echo agent > README.md", "echo mine > README.md", "README.md"),
        ("echo agent > README.md", "rm README.md", "README.md"),
        ("rm README.md", "echo mine > README.md", "README.md"),
        ("echo agent > new", "echo mine >> new", "new"),
        ("printf '\\0a' >> README.md", "printf 'b' >> README.md", "README.md"),
        ("rm README.md; mkdir README.md", "touch README.md/mine", "README.md"),
    ],
)
async def test_a_collision_is_reported_and_the_users_version_stays(repo, recorder, agent, user, path):
    await recorder.step(f"{agent}; touch other")
    sh(repo.path, user)
    expected = picture(repo.path)
    del expected[b"other"]
    assert list(await recorder.undo()) == [path] and picture(repo.path) == expected


async def test_a_folder_that_the_user_has_put_files_in_stays(repo, recorder):
    await recorder.step("mkdir -p a/b; touch a/b/agents")
    repo.write({"a/mine": "1"})
    assert await recorder.undo() == {} and os.listdir(repo.path / "a") == ["mine"]


async def test_an_edit_made_after_the_preview_is_not_overwritten(repo, recorder):
    await recorder.step("echo agent > README.md")
    plan = await recorder.plan()
    repo.write({"README.md": "mine"})
    assert list((await recorder.apply(plan)).conflicts) == ["README.md"] and repo.read("README.md") == b"mine"


async def test_unignoring_a_file_does_not_get_it_deleted(repo, recorder):
    repo.write({".gitignore": "data/\n.env\n", "data/set": "1", ".env": "KEY=1"})
    before = picture(repo.path)
    await recorder.step("rm .gitignore")
    await recorder.step("echo 2 > data/set")
    assert await recorder.undo() == {} and picture(repo.path) == before


async def test_a_file_that_is_ignored_and_changed_in_one_step_comes_back(repo, recorder):
    repo.write({"notes": "mine"})
    before = picture(repo.path)
    await recorder.step("echo notes > .gitignore; echo agent > notes")
    assert await recorder.undo() == {} and picture(repo.path) == before


async def test_an_unsaved_file_that_a_step_moved_is_not_deleted(repo, recorder):
    repo.write({".gitignore": "/data/\n.env\n", "data/set": "1", ".env": "KEY=1"})
    await recorder.step("mv .env settings; mv data moved; touch new")
    conflicts = await recorder.undo()
    assert "moved here from .env" in conflicts["settings"]
    assert (repo.read("settings"), repo.read("data/set"), repo.has("moved")) == (b"KEY=1", b"1", False)


async def test_nothing_is_written_through_a_link(repo, recorder, tmp_path):
    repo.write({"d/f": "1", "g": "1"})
    await recorder.step("rm d/f; echo 2 > g")
    sh(
        repo.path,
        "mkdir ../outside; echo 2 > ../outside/g; rm -r d g; ln -s ../outside d; ln -s ../outside/g g",
    )
    outside = picture(tmp_path / "outside")
    assert (await recorder.undo()).keys() == {"d/f", "g"} and picture(tmp_path / "outside") == outside


@pytest.mark.parametrize(
    "path", ["../out", ".git/hooks/x", "a/.GIT/x", ".agent-tui/x", "link/x", "{tmp}/out"]
)
def test_the_writer_itself_stays_inside_the_workspace(repo, tmp_path, path):
    (repo.path / "link").symlink_to(".git")
    path = path.format(tmp=tmp_path)
    failures = FileRestorer(lambda _: [b"x"], repo.workspace).write(
        [Difference(path, None, Entry("file", "", 0o755))]
    )
    assert list(failures) == [path] and not (repo.path / path).exists()


async def test_damaged_content_is_never_written(repo, recorder):
    await recorder.step("echo agent > README.md")
    blob = recorder.checkpoints.trees.find(recorder.ranges[0].before, "README.md").id
    Path(recorder.checkpoints.objects.path(blob)).write_bytes(b"junk")
    assert "damaged" in (await recorder.undo())["README.md"] and repo.read("README.md") == b"agent\n"


paths = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(lambda names: Path(*names))
actions = st.tuples(st.sampled_from(["file", "folder", "link", "remove", "chmod", "move"]), paths, paths)


def act(root, actions):
    for action, path, other in actions:
        if any((root / parent).is_symlink() for parent in (*path.parents, *other.parents)):
            continue
        try:
            _act(action, root / path, root / other, str(other))
        except OSError:
            continue


def _act(action, path, other, text):
    if action == "move":
        path.rename(other)
    elif action == "chmod" and not path.is_symlink():
        path.chmod(0o700 if len(text) > 1 else 0o775)
    elif action != "chmod":
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        makers = {"file": path.write_text, "link": path.symlink_to, "folder": lambda _: path.mkdir()}
        makers.get(action, str)(text)


@given(st.lists(st.lists(actions, max_size=6), min_size=2, max_size=4))
def test_any_steps_are_seen_as_a_full_scan_sees_them_and_undone_exactly(steps):
    async def run(root, shadow):
        act(root, steps[0])
        before = picture(root)
        async with recording(shadow, Workspace(root, root)) as recorder:
            for step in steps[1:]:
                await recorder.step(lambda step=step: act(root, step))
            async with recording(shadow, Workspace(root, root), "two", watch=False) as fresh:
                assert (await fresh.checkpoints.snapshot()).id == recorder.ranges[-1].after
            assert await recorder.undo() == {} and picture(root) == before

    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as shadow:
        asyncio.run(run(Path(root).resolve(), Path(shadow)))


async def test_a_file_that_steps_made_too_large_comes_back_but_a_new_one_stays(repo, recorder, monkeypatch):
    monkeypatch.setattr(contents, "MAX_FILE_BYTES", 100)
    repo.write({"mine": "1\n"})
    await recorder.step("seq 100 | tee README.md mine; touch new")
    await recorder.step("seq 200 | tee README.md new")
    sh(repo.path, "echo more >> mine")
    assert any(
        "README.md gets its earlier content back" in note for note in (await recorder.plan()).uncovered
    )
    assert list(await recorder.undo()) == ["mine"]
    assert repo.read("README.md") == b"# Sample\n" and repo.read("new").endswith(b"200\n")


async def test_a_new_folder_goes_although_it_holds_a_cache(repo, recorder):
    before = picture(repo.path)
    await recorder.step("mkdir -p pkg/__pycache__; touch pkg/a.py pkg/__pycache__/a.pyc")
    assert await recorder.undo() == {} and picture(repo.path) == before


async def test_what_is_not_covered_moves_back_with_its_folder(repo, recorder):
    repo.write({".gitignore": "*.env\n", "a/code": "", "a/mine.env": "1", "a/node_modules/x": "2"})
    before = picture(repo.path)
    await recorder.step("mv a b")
    await recorder.step("mv b c")
    assert "c/mine.env moves back to a/mine.env" in (await recorder.plan()).uncovered
    assert await recorder.undo() == {} and picture(repo.path) == before


async def test_a_move_back_replaces_nothing(repo, recorder):
    repo.write({".gitignore": "*.env\n", "a.env": "old"})
    await recorder.step("mv a.env b.env")
    plan = await recorder.plan()
    repo.write({"a.env": "new"})
    assert list((await recorder.apply(plan)).conflicts) == ["b.env"]
    assert (await recorder.plan()).moves == {}
    assert (repo.read("a.env"), repo.read("b.env")) == (b"new", b"old")
