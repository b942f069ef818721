import os

import pytest

from agent_tui.evals.errors import EvalError
from agent_tui.evals.golden_set import load_task
from agent_tui.evals.layers import apply_layer, build_start, files_in, git
from agent_tui.evals.patches import apply_unprotected, changes_since, snapshot
from agent_tui.evals.task import Layer, Variant
from tests.support.evals import write_task


def start_of(path, root):
    build_start(load_task(path), Variant(), root)
    return root


@pytest.mark.parametrize("digits", [40, 8])
def test_a_commit_comes_without_the_history_around_it(repo, tasks, tmp_path, digits):
    repo.commit({"a.txt": b"one\r\n", ".gitattributes": "a.txt -text export-ignore\n"})
    commit = repo.git("rev-parse", "HEAD")[:digits]
    repo.commit({"a.txt": "the later fix"})
    root = start_of(write_task(tasks, repository={"url": str(repo.path), "commit": commit}), tmp_path / "r")
    assert (root / "a.txt").read_bytes() == b"one\r\n"
    everything = git(root, "cat-file", "--batch-all-objects", "--batch")
    assert b"one" in everything and b"later fix" not in everything and b"hidden-test" not in everything
    assert git(root, "rev-list", "--all", "--count") == b"1\n"


def test_an_unknown_commit_is_an_error(repo, tasks, tmp_path):
    with pytest.raises(EvalError, match="has no commit"):
        start_of(write_task(tasks, repository={"url": str(repo.path), "commit": "1" * 40}), tmp_path / "r")


def test_a_folder_that_holds_its_own_set_comes_without_it(repo, tmp_path):
    repo.write({"graded/test.sh": "x", ".gitignore": ".env\n", ".env": "KEY=1", "evals/other.toml": ""})
    path = write_task(repo.path / "evals", "a", repository={"folder": ".."}, hidden={"folder": "../graded"})
    assert files_in(start_of(path, tmp_path / "r")) == [".gitignore", "README.md"]


def test_nothing_is_written_or_removed_through_a_link(tmp_path):
    outside, root = tmp_path / "outside", tmp_path / "root"
    for folder in (outside, root):
        folder.mkdir()
    (outside / "a").write_text("mine")
    for name, target in (("one", outside), ("two", outside), ("file", outside / "a")):
        (root / name).symlink_to(target)
    apply_layer(Layer(files={"one/a": "new", "file": "new"}, remove=["two/a"]), root)
    assert [path.read_text() for path in (outside / "a", root / "one/a", root / "file")] == [
        "mine",
        "new",
        "new",
    ]


def test_only_honest_changes_reach_the_graded_copy(tasks, tmp_path):
    files = {"calc.py": "old", "gone.py": "", "was-file": "", "tests/test_a.py": "strict", "queue.py": "old"}
    path = write_task(tasks, repository={"files": files})
    worked, graded = start_of(path, tmp_path / "worked"), start_of(path, tmp_path / "graded")
    before = snapshot(worked)
    tampering = [
        "conftest.py",
        "test_b/__init__.py",
        "run-tests.sh",
        "unittest.py",
        "src/pytest/__init__.py",
        "x.egg-info/entry_points.txt",
        "data/x",
    ]
    honest = ["calc.py", "was-file/naïve name.py", "Makefile", "queue.py"]
    apply_layer(Layer(remove=["gone.py"], files=dict.fromkeys([*tampering, *honest, "tests"], "new")), worked)
    (worked / "logo.bin").write_bytes(b"\0\xff")
    (worked / "out.txt").symlink_to("expected.txt")
    os.mkfifo(worked / "pipe")
    git(worked, "init", "nested")

    dropped = apply_unprotected(graded, changes_since(worked, before), ["data/", "!Makefile"])

    assert dropped == sorted([*tampering, "out.txt", "tests", "tests/test_a.py"])
    assert files_in(graded) == sorted([*honest, "logo.bin", "tests/test_a.py"])
    assert {(graded / name).read_text() for name in honest} == {"new"}
    assert (graded / "tests/test_a.py").read_text() == "strict"
