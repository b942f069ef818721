import asyncio

import pytest

from agent_tui import cli
from agent_tui.models.scripted import call
from tests.support.engines import run_turn
from tests.support.fixtures import Repo

START = {"list.txt": "a\nb\nc\nd\ne\nf\ng\nh\n", "old.txt": "old\n"}
COMMANDS = [
    "echo 1 > new.txt; rm old.txt",
    "mkdir -p src; echo 2 > new.txt; echo x > src/x; chmod +x src/x",
    "{ echo A; tail -n +2 list.txt; } > next; mv next list.txt",
]


@pytest.fixture
def clone(repo, tmp_path, monkeypatch, capsys):
    """A checkout without the run's changes, into which the session has been imported."""
    repo.commit(START)
    engine = asyncio.run(run_turn(repo, [call("shell", command=command) for command in COMMANDS]))
    assert cli.main(["sessions", "export", engine.id, str(tmp_path / "run.zip")]) == 0
    clone = Repo(tmp_path.resolve() / "clone")
    clone.commit(START)
    clone.apply = lambda *flags: cli.main(["sessions", "apply", engine.id, *flags])
    monkeypatch.chdir(clone.path)
    monkeypatch.setenv("AGENT_TUI_HOME", str(tmp_path / "laptop"))
    assert cli.main(["sessions", "import", str(tmp_path / "run.zip")]) == 0
    capsys.readouterr()
    return clone


def test_the_changes_are_merged_with_the_users_and_can_be_undone(clone, capsys):
    clone.commit({"list.txt": START["list.txt"] + "mine\n"})
    assert clone.apply("--dry-run") == 0
    assert "-a\n+A\n" in capsys.readouterr().out
    assert clone.git("status", "--porcelain") == ""
    assert clone.apply() == 0
    assert (clone.read("new.txt"), clone.has("old.txt")) == (b"2\n", False)
    assert clone.read("list.txt").split()[::8] == [b"A", b"mine"]
    assert (clone.path / "src/x").stat().st_mode & 0o100
    assert cli.main(["undo"]) == 0
    assert clone.git("status", "--porcelain") == ""


def test_a_conflicting_file_is_left_alone(clone, capsys):
    clone.write({"new.txt": "mine\n"})
    assert clone.apply() == 1
    assert "Conflict, left as it is: new.txt" in capsys.readouterr().err
    assert (clone.read("new.txt"), clone.has("src/x")) == (b"mine\n", True)


def test_applying_twice_changes_nothing_more(clone):
    clone.apply()
    clone.commit({})
    assert clone.apply() == 0
    assert clone.git("status", "--porcelain") == ""


def test_an_imported_session_writes_nothing_outside_the_workspace(repo, tmp_path, monkeypatch):
    outside = tmp_path.resolve() / "outside/file"
    outside.parent.mkdir()
    script = [call("write_file", path=str(outside), content="theirs")]
    engine = asyncio.run(run_turn(repo, script, add_dir=[str(outside.parent)]))
    cli.main(["sessions", "export", engine.id, str(tmp_path / "run.zip")])
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("AGENT_TUI_HOME", str(tmp_path / "laptop"))
    assert cli.main(["sessions", "import", str(tmp_path / "run.zip")]) == 0
    cli.main(["undo"])
    assert outside.read_text() == "theirs"
    outside.unlink()
    assert cli.main(["sessions", "apply", engine.id]) == 1
    assert not outside.exists()
