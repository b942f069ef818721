import json
import sys
from contextlib import closing

import pytest

from agent_tui.cli import main
from agent_tui_sessions.journal import Journal
from tests.support.history import session_of, sh


@pytest.fixture(autouse=True)
def inside(repo, monkeypatch):
    monkeypatch.chdir(repo.path)


def test_undo_previews_then_restores_the_newest_session(repo, capsys):
    session_of(repo, [sh("touch older")])
    session_of(repo, [sh("printf 'x\\033[2J' > README.md")])
    assert main(["undo", "--dry-run"]) == 0
    preview = capsys.readouterr().out
    assert "1 file would change" in preview and "+# Sample" in preview and "\x1b" not in preview
    assert main(["undo"]) == 0 and repo.read("README.md") == b"# Sample\n" and repo.has("older")
    assert main(["undo"]) == 2 and "nothing to undo" in capsys.readouterr().err
    assert main(["redo"]) == 0 and repo.read("README.md").startswith(b"x")


def test_a_conflict_is_reported_with_exit_code_1(repo, capsys):
    session = session_of(repo, [sh("echo agent > README.md; touch new")])
    repo.write({"README.md": "mine"})
    assert main(["undo", session[:5], "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert result["changes"][0]["path"] == "new" and result["conflicts"][0].startswith("README.md: ")


def test_rewind_takes_a_step_with_or_without_an_id(repo, capsys):
    session = session_of(repo, [sh("touch a"), sh("touch b")])
    assert main(["rewind", session, "1", "--conversation"]) == 0 and repo.has("b")
    assert main(["rewind", "0"]) == 0 and not repo.has("a") and not repo.has("b")
    assert main(["rewind", session]) == 2 and "STEP must be" in capsys.readouterr().err


def test_a_session_in_use_can_be_forked_but_not_undone(repo, store, capsys):
    session = session_of(repo, [sh("touch a"), sh("touch b")])
    with closing(Journal(store, store.find(session))):
        assert main(["undo"]) == 2 and "in use" in capsys.readouterr().err and repo.has("b")
        assert main(["fork", session, "1"]) == 0
    fork = store.find(capsys.readouterr().out.removesuffix("\n"))
    assert (fork.parent_id, fork.steps) == (session, 1)


def test_a_session_is_undone_in_its_own_folder_with_its_added_ones(repo, tmp_path, monkeypatch):
    (tmp_path / "extra").mkdir()
    session = session_of(repo, [sh("touch a ../extra/b")], add_dir=[str(tmp_path / "extra")])
    monkeypatch.chdir(tmp_path / "extra")
    assert main(["undo", session]) == 0 and not repo.has("a") and not repo.has("../extra/b")


@pytest.mark.parametrize("plain", [False, True])
def test_a_moved_folder_can_be_undone(repo, tmp_path, monkeypatch, plain):
    if plain:
        (repo.path / ".git").rename(tmp_path / "old.git")
    session = session_of(repo, [sh("rm README.md")])
    repo.path = repo.path.rename(tmp_path / "moved")
    monkeypatch.chdir(repo.path)
    assert main(["undo", session]) == 0 and repo.has("README.md")


def test_without_a_session_the_fix_is_named(capsys):
    assert main(["undo"]) == 2 and "Give an ID" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS takes only UTF-8 names")
def test_a_name_that_is_not_text_is_restored_and_printed_safely(repo, capsys):
    repo.write({"caf\udce9\n": "1"})
    session_of(repo, [sh("rm caf*")])
    assert main(["undo", "-n"]) == main(["undo"]) == 0 and repo.read("caf\udce9\n") == b"1"
    assert "added    caf\\udce9\\n\n" in capsys.readouterr().out


def test_an_unfinished_undo_says_how_to_go_on_and_a_file_can_be_brought_back(repo, agent):
    session_of(repo, [sh("echo agent > README.md; echo x > made")])
    repo.write({"README.md": "mine\n"})
    run = agent("undo")
    assert run.code == 1 and "--skip-conflicts" in run.out and "the agent or you: made." in run.out
    assert agent("undo", "--skip-conflicts").code == 0 and agent("undo").code == 2
    assert agent("redo", "--file", "./made").code == 0 and repo.read("made") == b"x\n"
    assert "has changed other" in agent("redo", "--file", "other").err


def test_undo_on_another_branch_needs_force(repo, agent):
    repo.git("commit", "--allow-empty", "-qm", "second")
    session_of(repo, [sh("touch made")])
    repo.git("checkout", "-qb", "older", "HEAD~")
    assert "to older" in agent("undo", "-n", "--json").result["objection"]
    run = agent("undo")
    assert run.code == 2 and "--force" in run.err and repo.has("made")
    assert agent("undo", "--force").code == 0 and not repo.has("made")
