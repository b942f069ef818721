import sys

import keyring
import pytest
from keyring.backend import KeyringBackend

from agent_tui.cli import main
from agent_tui.ui.attached.app import AttachedApp
from tests.support.service import serving


class KeyringInMemory(KeyringBackend):
    priority = 0

    def __init__(self):
        self.kept = {}

    def get_password(self, service, name):
        return self.kept.get(name)

    def set_password(self, service, name, password):
        self.kept[name] = password

    def delete_password(self, service, name):
        del self.kept[name]


@pytest.fixture
def attach(monkeypatch, capsys):
    """Gives the exit code and what was printed. In place of the interface, the run's id is."""

    def run(*arguments, variable="", typed=""):
        monkeypatch.setenv("AGENT_TUI_TOKEN", variable)
        monkeypatch.setattr("getpass.getpass", lambda prompt: typed)
        for stream in (sys.stdin, sys.stdout):
            monkeypatch.setattr(stream, "isatty", lambda: True)
        return main(["attach", *arguments]), "".join(capsys.readouterr())

    monkeypatch.setattr(AttachedApp, "run_to_the_end", lambda app: print(f"opened {app._record.id}") or 0)
    before = keyring.get_keyring()
    keyring.set_keyring(KeyringInMemory())
    yield run
    keyring.set_keyring(before)


def test_the_token_comes_from_the_environment_the_keyring_or_a_prompt(repo, attach):
    with serving(repo) as service:
        run_id, url, key = service.create(), service.url, service.key
        opened = (0, f"opened {run_id}\n")
        assert attach(url, run_id[:4], variable=key) == opened
        assert "No token was given" in attach(url, run_id)[1]
        assert attach(f"{url}/#/runs/{run_id}", "--remember", typed=key) == opened
        assert keyring.get_keyring().kept == {url: key}
        assert attach(url, run_id) == opened

        keyring.get_keyring().kept[url] = "atk_stale"
        code, said = attach(url, run_id, typed=key)
        assert code == 0 and "refused the token from the keyring" in said
        assert attach(url, "--forget")[0] == 0 and not keyring.get_keyring().kept
        assert attach(url, "--forget")[0] == 2


def test_a_wrong_address_token_or_id_is_explained(repo, attach, closed_address):
    with serving(repo) as service:
        run_id, url, key = service.create("Fix \x1b[2Jit."), service.url, service.key
        for arguments, token, words in (
            ([closed_address, run_id], key, "nothing answers at that address"),
            ([f"{url}/elsewhere", run_id], key, "There is no service at"),
            ([url, run_id], "atk_wrong", "refused the token from AGENT_TUI_TOKEN"),
            ([url, run_id], "two words", "That is not a token"),
            ([url, key], key, f"no run with that id. Your newest are:\n  {run_id}"),
            ([url], key, "Give the id of a run"),
            ([url, run_id], service.key_for("bob"), "You have no runs at"),
        ):
            code, said = attach(*arguments, variable=token)
            assert code == 2 and words in said and key not in said and "\x1b" not in said


def test_plain_http_to_another_machine_is_warned_of_before_the_token_is_asked_for(attach):
    code, said = attach("http://agents.invalid", "abc")
    assert code == 2 and said.index("is plain http") < said.index("No token was given")


def test_it_needs_a_terminal(capsys, closed_address):
    assert main(["attach", closed_address, "abc"]) == 2
    assert "needs a terminal" in capsys.readouterr().err
