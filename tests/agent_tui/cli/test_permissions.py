import json
from contextlib import closing

import pytest

from agent_tui.cli import main
from agent_tui.config import paths
from agent_tui_sandboxes.rules.grants import Grants
from agent_tui_sessions.events import Decided
from agent_tui_sessions.journal import Journal


@pytest.fixture
def journal(repo, store, monkeypatch):
    """A session with one grant, in a project with another."""
    monkeypatch.chdir(repo.path)
    project = store.project_at(repo.path, repo.workspace.identity)
    Grants(paths.project_folder(project)).add(["shell(pytest *)"])
    with closing(Journal.create(store, project)) as journal:
        journal.append(Decided(step=1, allowed=True, by="user", granted=["write(**)"]))
        yield journal


@pytest.fixture
def permissions(capsys):
    def run(*arguments):
        return main(["permissions", *arguments]), "".join(capsys.readouterr())

    return run


def test_grants_are_listed_with_their_scope(journal, permissions, monkeypatch, tmp_path):
    assert permissions() == (0, "project  shell(pytest *)\nsession  write(**)\n")
    monkeypatch.chdir(tmp_path)
    assert permissions("list", "--json") == (0, "[]\n")
    listed = json.loads(permissions("list", "--json", "--session", journal.id[:6])[1])
    assert listed[1] == {"scope": "session", "rule": "write(**)"}


def test_grants_are_revoked_one_by_one_or_all_at_once(journal, permissions):
    journal.close()
    assert permissions("revoke", "write(**)") == (0, "Revoked write(**) for the session.\n")
    assert permissions("list") == (0, "project  shell(pytest *)\n")
    assert permissions("revoke", "--all")[0] == 0
    assert permissions("list") == (0, 'No "always" answer is in force here.\n')


def test_a_rule_that_was_never_granted_is_an_error(journal, permissions):
    code, said = permissions("revoke", "shell(make *)")
    assert code == 2 and "permissions list" in said


def test_a_session_that_is_open_elsewhere_keeps_its_grant(journal, permissions):
    assert permissions("revoke", "write(**)")[0] == 2
    assert "write(**)" in permissions("list")[1]
