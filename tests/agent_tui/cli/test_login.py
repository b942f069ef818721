import io
import stat

import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail, null

from agent_tui.cli import main
from agent_tui.models.discovery import missing_key
from agent_tui.models.keys import stored_keys


class MemoryKeyring(KeyringBackend):
    priority = 0

    def __init__(self):
        self.passwords = {}

    def get_password(self, service, username):
        return self.passwords.get((service, username))

    def set_password(self, service, username, password):
        self.passwords[service, username] = password

    def delete_password(self, service, username):
        del self.passwords[service, username]


@pytest.fixture
def login(monkeypatch, capsys):
    def run(*arguments, typed=b"", terminal=False):
        stdin = io.TextIOWrapper(io.BytesIO(typed))
        stdin.isatty = lambda: terminal
        monkeypatch.setattr("sys.stdin", stdin)
        code = main(["login", *arguments])
        return code, "".join(capsys.readouterr())

    before = keyring.get_keyring()
    keyring.set_keyring(MemoryKeyring())
    yield run
    keyring.set_keyring(before)


def test_a_key_is_kept_replaced_listed_and_removed(login, home):
    assert login("openai", typed=b"\xef\xbb\xbfsk-first\r\n") == (
        0,
        "Saved OPENAI_API_KEY in the system keyring.\n",
    )
    assert stored_keys() == {"OPENAI_API_KEY": "sk-first"} and missing_key("openai/gpt-4o") is None
    assert "Replaced" in login("OpenAI", typed=b"sk-second")[1]
    assert stored_keys() == {"OPENAI_API_KEY": "sk-second"}

    listing = login("--list")[1]
    assert ["OPENAI_API_KEY", "keyring"] in [line.split() for line in listing.splitlines()]
    assert "sk-second" not in listing + (home / "stored-keys").read_text()
    assert stat.S_IMODE((home / "stored-keys").stat().st_mode) == 0o600

    assert login("--remove", "openai")[0] == 0
    assert stored_keys() == keyring.get_keyring().passwords == {}
    assert login("--remove", "openai")[0] == 2


def test_at_a_terminal_it_asks_for_the_provider_and_hides_the_key(login, monkeypatch):
    monkeypatch.setattr("getpass.getpass", lambda prompt: "sk-hidden")
    code, said = login(typed=b"1\n", terminal=True)
    assert (code, stored_keys()) == (0, {"ANTHROPIC_API_KEY": "sk-hidden"}) and "sk-hidden" not in said


def test_any_providers_variable_can_be_kept(login):
    login("ACME_API_KEY", typed=b"acme-1")
    assert stored_keys() == {"ACME_API_KEY": "acme-1"}


def test_it_warns_when_the_environment_hides_the_new_key(login, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-old")
    assert "unset OPENAI_API_KEY" in login("openai", typed=b"sk-new")[1]


@pytest.mark.parametrize("typed", [b"", b"two words", b"\xff\xfe", b"x" * 20_000], ids=range(4))
def test_what_cannot_be_a_key_leaves_the_old_one(login, typed):
    login("openai", typed=b"sk-good")
    assert login("openai", typed=typed)[0] == 2
    assert stored_keys() == {"OPENAI_API_KEY": "sk-good"}


@pytest.mark.parametrize("arguments", [[], ["sk-pasted-here"], ["PATH"]])
def test_a_missing_or_unknown_provider_is_refused(login, arguments):
    code, said = login(*arguments, typed=b"value")
    assert code == 2 and "anthropic" in said and "sk-pasted-here" not in said


@pytest.mark.parametrize("backend", [fail.Keyring, null.Keyring])
def test_without_a_keyring_it_says_what_to_do(login, backend):
    keyring.set_keyring(backend())
    code, said = login("openai", typed=b"sk-lost")
    assert code == 2 and "export OPENAI_API_KEY=" in said and stored_keys() == {}


def test_a_keyring_that_is_locked_later_holds_nothing(login):
    login("openai", typed=b"sk-kept")
    keyring.set_keyring(fail.Keyring())
    assert stored_keys() == {} and "cannot be read" in login("--list")[1]
