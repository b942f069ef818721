import json
import urllib.request
import webbrowser

import keyring
import pytest

from agent_tui.models.scripted import call
from tests.agent_tui.cli.test_login import MemoryKeyring
from tests.support.command_line import LOCAL, MODEL
from tests.support.mcp_servers import GuardedServer, fake, pids


def statuses(agent):
    return {row["name"]: row["status"] for row in json.loads(agent("mcp", "list", "--json").out)}


def test_a_server_is_added_listed_and_removed_and_the_rest_of_the_config_stays(agent, home, tmp_path):
    (home / "config.toml").write_text('# mine\nmode = "edit"\n')
    entry = fake(tmp_path)
    assert agent("mcp", "add", "fake", "-e", "A=b", "--", entry["command"], *entry["args"]).code == 0
    assert "fake (yours): ready, tools: " in agent("mcp", "list").out
    assert "already has" in agent("mcp", "add", "fake", "other").err
    assert "has no login" in agent("mcp", "login", "fake").err
    assert agent("mcp", "remove", "fake").code == 0
    assert agent("mcp", "remove", "fake").code == 2
    assert (home / "config.toml").read_text().strip() == '# mine\nmode = "edit"'


def test_a_projects_server_is_listed_but_not_started_until_trusted(agent, repo, tmp_path):
    repo.write({".mcp.json": '{"other": 1}'})
    entry = fake(tmp_path)
    agent("mcp", "add", "--project", "fake", "--", entry["command"], *entry["args"])
    assert json.loads(repo.read(".mcp.json")) == {
        "other": 1,
        "mcpServers": {"fake": {"type": "stdio", **entry}},
    }
    assert "--trust" in statuses(agent)["fake"] and not pids(tmp_path)
    warning = agent("--batch", *MODEL, *LOCAL, "Go.").err
    assert "--trust: mcp_servers.fake" in warning and "config.toml" not in warning
    agent("config", "--trust")
    assert statuses(agent) == {"fake": "ready"}


def test_a_broken_mcp_json_is_named_and_neither_stops_a_run_nor_is_overwritten(agent, repo):
    repo.write({".mcp.json": "{oops"})
    run = agent("--batch", *MODEL, *LOCAL, "Go.")
    assert run.code == 0 and ".mcp.json was left out" in run.err
    assert agent("mcp", "add", "--project", "x", "y").code == 2 and repo.read(".mcp.json") == b"{oops"


def test_a_header_is_sent_with_its_variable_filled_in(agent, monkeypatch):
    monkeypatch.setenv("MINE", "given")
    with GuardedServer() as server:
        server.valid.add("given")
        agent("mcp", "add", "remote", server.url, "-H", "Authorization: Bearer ${MINE}")
        assert statuses(agent) == {"remote": "ready"}
    assert statuses(agent)["remote"].startswith("failed")


def test_a_login_is_kept_privately_refreshed_and_forgotten(agent, home, monkeypatch):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    monkeypatch.setattr(webbrowser, "open", lambda url: direct.open(url).close())
    with GuardedServer() as server:
        agent("mcp", "add", "remote", server.url)
        assert "agent-tui mcp login remote" in statuses(agent)["remote"]
        assert "Signed in" in agent("mcp", "login", "remote").out
        server.valid.clear()
        run = agent(
            "-p", *MODEL, *LOCAL, "--allow", "mcp__*", "Go.", replies=[call("mcp__remote__add", a=40, b=2)]
        )
        assert "42" in run.requests[1].messages[-1].text
        assert server.grants == ["authorization_code", "refresh_token"]
        assert not any(path.stat().st_mode & 0o077 for path in (home / "mcp").rglob("*"))
        assert "Signed out" in agent("mcp", "logout", "remote").out
        assert "needs a login" in statuses(agent)["remote"]


@pytest.mark.parametrize("has_keyring_at_login", [True, False])
def test_with_a_keyring_no_file_holds_a_token(agent, home, monkeypatch, has_keyring_at_login):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    monkeypatch.setattr(webbrowser, "open", lambda url: direct.open(url).close())
    memory = MemoryKeyring()
    monkeypatch.setattr(
        "keyring.core._keyring_backend", memory if has_keyring_at_login else keyring.get_keyring()
    )
    with GuardedServer() as server:

        def is_on_disk():
            stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
            return any(token.encode() in stored for token in server.valid)

        agent("mcp", "add", "remote", server.url)
        told = "no system keyring" in agent("mcp", "login", "remote").out
        assert told == is_on_disk() == (not has_keyring_at_login)
        keyring.set_keyring(memory)
        assert [statuses(agent)["remote"], statuses(agent)["remote"], is_on_disk()] == [
            "ready",
            "ready",
            False,
        ]
        assert "Signed out" in agent("mcp", "logout", "remote").out
        assert "needs a login" in statuses(agent)["remote"]
