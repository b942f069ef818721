import json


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
