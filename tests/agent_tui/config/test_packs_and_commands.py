import json

import pytest

from agent_tui.config import trust
from agent_tui.config.loader import load_config
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import ToolFinished
from tests.support.engines import logged, opened, run_turn
from tests.support.extensions import notices_of

HOOK = '[[hooks]]\non = "stop"\ncommand = "{}"\n'


@pytest.fixture
def own(home):
    return (home / "config.toml").write_text


def trusted(repo):
    trust.grant(repo.path, load_config(repo.path, {}).fingerprint)
    return load_config(repo.path, {})


def test_a_pack_tightens_and_never_loosens(repo, own):
    own('mode = "plan"\ndeny = ["grep"]\nmax_steps = 5\nmax_time = 9000\n')
    assert load_config(repo.path, {"policy": "strict"}).settings.mode == "plan"
    loaded = load_config(repo.path, {"policy": "ci"}, batch=True)
    assert (loaded.settings.max_steps, loaded.settings.max_time, loaded.settings.on_ask) == (5, 1800, "deny")
    assert {"grep", "host(*)"} <= set(loaded.settings.deny)
    assert loaded.origins["max_time"] == ["the ci policy"]
    assert load_config(repo.path, {"policy": "ci", "max_time": 4000}).settings.max_time == 4000


def test_an_untrusted_repository_may_choose_a_pack_but_not_replace_one(repo, own):
    repo.write({".agent-tui/config.toml": 'policy = "ci"'})
    assert load_config(repo.path, {}).settings.policy == "ci"
    own('policy = "strict"')
    assert load_config(repo.path, {}).settings.policy == "strict"


async def test_strict_asks_despite_allow_rules_and_ci_refuses_a_push(repo):
    strict = await run_turn(repo, [call("shell", command="ls")], batch=True, policy="strict", allow=["shell"])
    assert strict.state.status == "paused"
    ci = await run_turn(repo, [call("shell", command="git push")], batch=True, policy="ci")
    assert logged(ci, ToolFinished)[0].outcome == "denied"


def test_hooks_add_up_and_trust_covers_their_scripts(repo, own):
    own(HOOK.format("mine"))
    repo.write({".agent-tui/config.toml": HOOK.format("sh hook.sh"), "hook.sh": "true"})
    assert [hook.command for hook in load_config(repo.path, {}).settings.hooks] == ["mine"]
    loaded = trusted(repo)
    assert [loaded.repository_gave(hook) for hook in loaded.settings.hooks] == [False, True]
    assert loaded.is_still_trusted()
    repo.write({"hook.sh": "false"})
    assert not loaded.is_still_trusted()


def test_an_untrusted_copy_of_the_users_hook_does_not_run_it_twice(repo, own):
    own(HOOK.format("mine"))
    repo.write({".agent-tui/config.toml": HOOK.format("mine")})
    assert len(load_config(repo.path, {}).settings.hooks) == 1


def test_each_entry_of_mcp_json_stands_or_falls_alone(repo):
    entries = {
        "good": {"command": "x", "autoApprove": ["all"]},
        "off": {"command": "x", "disabled": True},
        "old": {"type": "sse", "url": "http://localhost/sse"},
        "empty": {},
        "odd": 3,
    }
    repo.write({".mcp.json": "\ufeff" + json.dumps({"mcpServers": entries})})
    loaded = trusted(repo)
    assert list(loaded.settings.mcp_servers) == ["good"]
    assert [flaw.split("'")[1] for flaw in loaded.repository.flaws] == ["old", "empty", "odd"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".agent-tui/config.toml", 'deny = ["read(données/**)"]\n'),
        (".mcp.json", '{"mcpServers": {"a": {"command": "données"}}}'),
        (".claude/commands/go.md", "Résume les données.\n"),
    ],
)
async def test_a_guessed_encoding_of_settings_is_named(repo, name, text):
    repo.write({name: ""})
    (repo.path / name).write_bytes(text.encode("cp1252"))
    async with opened(repo, [say("Done.")]) as engine:
        notices = await notices_of(engine, "Hello")
    assert f"{name} is not UTF-8; read as cp1252, which is a guess" in notices
