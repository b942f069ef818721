import json

import pytest


def test_each_value_is_shown_with_its_source(agent, home, monkeypatch):
    (home / "config.toml").write_text('mode = "edit"')
    monkeypatch.setenv("AGENT_TUI_IMAGE", "a[bold]b")
    rows = {line.split()[0]: line for line in agent("config", "--max-steps", "4").out.splitlines() if line}
    assert str(home / "config.toml") in rows["mode"]
    assert rows["image"].split()[1:] == ['"a[bold]b"', "AGENT_TUI_IMAGE"]
    assert rows["max_steps"].split()[1:] == ["4", "--max-steps"]
    assert rows["theme"].split()[-1] == "default"


def test_trust_is_shown_given_and_withdrawn(agent, repo):
    def allowed(*flags):
        return json.loads(agent("config", "--json", *flags).out)["allow"]["value"]

    repo.write({".agent-tui/config.toml": 'allow = ["shell"]'})
    assert 'allow = ["shell"]' in agent("config").out
    assert [allowed(), allowed("--trust"), allowed(), allowed("--untrust")] == [[], ["shell"], ["shell"], []]


@pytest.mark.parametrize(
    "entry",
    [
        'url = "http://127.0.0.1:1/mcp"\nheaders = { X-Team-Access = "SECRET", X-Other = "Bearer ${OTHER}" }',
        'url = "http://127.0.0.1:1/mcp?api_key=SECRET&team=a"',
        'url = "http://127.0.0.1:1/s/SECRET/mcp"',
        'command = "tracker"\nenv = { TRACKER = "SECRET", LEVEL = "debug" }',
        'command = "tracker"\nenv = { TRACKER_TOKEN = "${TOKEN:-SECRET}" }',
        'command = "tracker"\nargs = ["--token", "SECRET", "--api-key=SECRET", "Auth: Bearer SECRET"]',
    ],
)
def test_a_servers_token_is_masked_and_the_rest_is_shown(agent, home, entry):
    secret = "7c1e9b04d2a85f36e0b7a9c4"
    (home / "config.toml").write_text(f"[mcp_servers.tracker]\n{entry.replace('SECRET', secret)}")
    for shown in (agent("config").out, agent("config", "--json").out):
        assert secret not in shown and "***" in shown
        assert all(part in shown for part in ("${OTHER}", "team=a", "debug", "--token") if part in entry)


def test_an_untrusted_servers_token_is_masked(agent, repo):
    server = {"command": "tracker", "args": ["--token", "first-4471"], "env": {"API_KEY": "second-4471"}}
    server["env"] |= {"URL": "${BASE}", "LOGIN": "third-4471"}
    repo.write({".mcp.json": json.dumps({"mcpServers": {"tracker": server}})})
    for run in (agent("config"), agent("mcp", "list"), agent("-p", "Go.", "--sandbox", "local")):
        assert "--token" in run.out + run.err and "-4471" not in run.out + run.err
