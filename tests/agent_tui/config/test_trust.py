import time

import pytest

from agent_tui.config import trust
from agent_tui.config.loader import load_config
from agent_tui.core.signals import Notice
from agent_tui_sandboxes.rules.rule import Rule
from agent_tui_sandboxes.rules.rule_set import RuleList
from agent_tui_sandboxes.workspace import Workspace
from tests.support.engines import make_launcher, opened, run_turn, until

CONFIG = ".agent-tui/config.toml"


def trust_now(repo):
    make_launcher(repo).trust()


@pytest.mark.parametrize(
    "line",
    [
        'allow = ["shell"]',
        'mode = "auto"',
        'sandbox = "local"',
        'sandbox = "bwrap"',
        'api_base = "http://elsewhere.invalid"',
        'model = "other/model"',
        'image = "theirs"',
        'add_dir = ["~"]',
        "publish = [8000]",
        "max_cost = 99",
        'budget_alert = "./run"',
        'sandbox_profiles.standard.mounts = ["~"]',
        'prices."openai/gpt-4o" = { input = 0, output = 0 }',
        'keys.approve = "space"',
    ],
)
def test_what_could_loosen_waits_for_trust(repo, home, line):
    (home / "config.toml").write_text("max_cost = 5")
    own = load_config(repo.path, {}).settings
    repo.write({CONFIG: line})
    untrusted = load_config(repo.path, {})
    assert (untrusted.settings, len(untrusted.untrusted)) == (own, 1)
    trust_now(repo)
    trusted = load_config(repo.path, {})
    assert trusted.settings != own
    assert not trusted.untrusted


def test_what_tightens_holds_without_trust(repo):
    repo.write({CONFIG: 'deny = ["shell"]\nmode = "plan"\nmax_steps = 3\nsandbox_profile = "read-only"'})
    loaded = load_config(repo.path, {})
    assert (loaded.settings.deny, loaded.settings.mode, loaded.settings.max_steps) == (["shell"], "plan", 3)
    assert not loaded.untrusted


def test_tighter_is_measured_against_this_run(repo):
    repo.write({CONFIG: 'mode = "edit"\nmax_steps = 9999'})
    in_batch = load_config(repo.path, {}, batch=True).settings
    assert (in_batch.mode, in_batch.max_steps) == ("edit", 500)
    assert load_config(repo.path, {"sandbox": "local"}, batch=True).settings.mode == "ask"


def test_a_repository_cannot_pick_a_looser_profile_of_the_users(repo, home):
    (home / "config.toml").write_text('[profiles.wild]\nmode = "auto"')
    repo.write({CONFIG: 'profile = "wild"\n[profiles.default]\nallow = ["shell"]'})
    settings = load_config(repo.path, {}).settings
    assert (settings.mode, settings.allow) == ("ask", [])


@pytest.mark.parametrize("changed", [CONFIG, "ci/my alert.sh", ".devcontainer/Dockerfile"])
def test_a_change_to_the_config_or_to_what_it_starts_asks_again(repo, changed):
    repo.write({CONFIG: 'budget_alert = "sh \'ci/my alert.sh\'"\nimage = "devcontainer"\n'})
    repo.write({"ci/my alert.sh": "", ".devcontainer/Dockerfile": ""})
    trust_now(repo)
    assert not load_config(repo.path, {}).untrusted
    repo.write({changed: repo.read(changed) + b"# more\n"})
    assert load_config(repo.path, {}).untrusted


def test_trust_is_for_what_was_shown_not_for_what_came_later(repo):
    launcher = make_launcher(repo)
    repo.write({CONFIG: 'allow = ["shell"]'})
    launcher.trust()
    assert launcher.untrusted == ['allow = ["shell"]']


def test_trust_can_be_withdrawn(repo):
    repo.write({CONFIG: 'allow = ["shell"]'})
    trust_now(repo)
    trust.withdraw(repo.path)
    assert load_config(repo.path, {}).settings.allow == []


async def test_a_trusted_alert_script_runs_only_while_it_is_unchanged(repo, store):
    store.add_spending(time.time(), "default", 9)
    repo.write({CONFIG: 'budget_alert = "sh alert.sh"', "alert.sh": "touch alerted"})
    trust_now(repo)
    await run_turn(repo, daily_budget={"usd": 1})
    await until(lambda: repo.has("alerted"))
    async with opened(repo, daily_budget={"usd": 1}) as engine:
        repo.write({"alert.sh": "touch changed"})
        engine.send("Go.")
        await engine.wait()
    assert ["was not run" in it.text async for it in engine.subscribe() if isinstance(it, Notice)] == [True]


@pytest.mark.parametrize(
    ("command", "changed", "asks_again"),
    [
        ("cd ci && ./alert.sh", "ci/alert.sh", True),
        ('sh "$PWD/ci/my alert.sh"', "ci/my alert.sh", True),
        ("$(git rev-parse --show-toplevel)/alert.sh", "alert.sh", True),
        ("python -m ci.alert", "ci/alert.py", True),
        ("make -C ci alert", "ci/Makefile", True),
        ("npm run alert", "package.json", True),
        ("date >> alerts.log 2>&1", "alerts.log", False),
        ("date >> alert.sh; sh alert.sh", "alert.sh", True),
    ],
)
def test_trust_covers_what_a_command_runs_but_not_what_it_logs(repo, command, changed, asks_again):
    repo.write({CONFIG: f"budget_alert = '{command}'", changed: "before"})
    trust_now(repo)
    repo.write({changed: "after"})
    assert bool(load_config(repo.path, {}).untrusted) == asks_again


def test_a_nested_repository_keeps_the_restrictions_of_the_one_around_it(repo):
    rules = 'deny = ["read(sub/a.csv)", "read(./b.csv)", "write(sub)", "shell(rm *)"]\nallow = ["shell"]'
    repo.write({CONFIG: rules, "sub/a.csv": "", "sub/b.csv": ""})
    trust_now(repo)
    repo.git("init", "-q", "sub")
    inner = Workspace.around(repo.path / "sub")
    settings = load_config(inner.root, {}).settings
    deny = RuleList("deny", map(Rule.parse, settings.deny), inner)
    assert deny.for_path("read", inner.root / "a.csv") and deny.for_path("write", inner.root / "b.csv")
    assert not deny.for_path("read", inner.root / "b.csv")
    assert ("shell(rm *)" in settings.deny, settings.allow) == (True, [])
