import re
import tomllib
from pathlib import Path

import pytest

from agent_tui.errors import UsageError
from agent_tui.server import config, user_runs
from agent_tui.server.auth import Keys
from agent_tui.server.schemas import NewRun

ROOT = Path(__file__).parents[3]
SAVED = ROOT / "tests" / "fixtures" / "server" / "server-v1.toml"
JWT = '[jwt]\nissuer = "i"\naudience = "a"\n'


def test_a_file_of_version_1_is_read_with_paths_from_its_folder():
    read = config.read(SAVED)
    assert read.repositories["shop"].source == str(SAVED.parent.resolve() / "shop")
    assert (read.limits_of("ci").budget.days, read.limits_of("anyone").budget.days) == (1, 30)
    assert (list(read.repositories_of("ci")), list(read.repositories_of("anyone"))) == (["shop"], [])


def test_a_user_keeps_the_limits_that_are_not_set_apart():
    read = config.checked("", {"limits": {"budget": {"usd": 5}}, "users": {"ci": {"active_runs": 1}}})
    assert (read.limits_of("ci").budget.usd, read.limits_of("ci").active_runs) == (5, 1)


def test_the_manuals_examples_are_valid():
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "service.md").read_text(), re.DOTALL)
    assert config.checked("the manual", tomllib.loads("".join(examples))).jwt


def test_a_file_from_windows_is_read(tmp_path):
    (tmp_path / "server.toml").write_bytes("version = 1\r\nport = 1\r\n".encode("utf-16"))
    assert config.read(tmp_path / "server.toml").port == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("port = 1", "must begin with the line: version = 1"),
        ("version = 2", "Upgrade agent-tui"),
        ("version = 1\nport =", "not valid TOML"),
        ("version = 1\nprot = 1", "Did you mean `port`"),
        ('version = 1\nport = "80"', "`port` is wrong: it should be a valid integer"),
        ('version = 1\nmode = "ask"', r"go under \[settings\]"),
        ("version = 1\n[limits]\nslots = 1", "Move `slots` above"),
        ("version = 1\n[limits]\nbudget = 5", "`limits.budget` must be a table"),
        ('version = 1\norigins = ["*"]', "a scheme and a host"),
        ("version = 1\n[repositories.a]", "`repositories.a.source` is missing"),
        ('version = 1\n[repositories."a b"]\nsource = "."', "a name has up to 64"),
        ('version = 1\n[settings]\ndeny = ["bash(x)"]', r"Write shell\(x\)"),
        ('version = 1\n[settings]\nstore = "x"', "config.toml"),
        (f'version = 1\n{JWT}algorithms = ["none"]\npublic_key = "k"', "`jwt.algorithms` is wrong"),
        (f'version = 1\n{JWT}algorithms = ["RS256", "HS256"]\npublic_key = "k"', "HS algorithms go with"),
        (f'version = 1\n{JWT}algorithms = ["RS256"]\njwks_url = "http://example.org/"', "https://"),
    ],
)
def test_a_fault_is_named_with_its_fix(tmp_path, text, message):
    (tmp_path / "server.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        config.read(tmp_path / "server.toml")


def test_keys_and_requests_stored_by_version_1_still_count(store):
    keys = Keys(store)
    for statement in SAVED.with_name("rows-v1.sql").read_text().splitlines():
        store.execute(statement)
    key = keys.of_token("atk_0123456789ab_" + "0" * 64)
    assert (key.user, key.note, key.status) == ("alice", "laptop", "active")
    body = NewRun(repository="sample", prompt="Do the task.")
    assert user_runs.earlier_run(store, "alice", "build-17", body) == "ba9876543210"
