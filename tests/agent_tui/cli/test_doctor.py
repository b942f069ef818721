import json

import pytest

from agent_tui.models.protocol import ModelError
from tests.support.command_line import MODEL


def findings(run):
    return {finding["check"]: finding for finding in json.loads(run.out)}


@pytest.mark.docker
def test_a_working_set_up_passes(agent):
    run = agent("doctor", *MODEL, "--call")
    assert run.code == 0
    assert all(
        check in run.out for check in ("model", "keys", "engine", "image", "store", "search", "It answers")
    )


def test_each_failure_comes_with_its_fix(agent, home, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    (home / "sessions.db").write_text("not a database, though it is long enough to be taken for one" * 9)
    run = agent("doctor", "--json", "--sandbox", "docker")
    failed = {check: finding["detail"] for check, finding in findings(run).items() if finding["ok"] is False}
    assert run.code == 1
    assert "agent-tui login" in failed["model"]
    assert "absent.sock" in failed["engine"]
    assert "restore" in failed["store"]


def test_a_bad_config_and_a_refused_call_are_findings_not_crashes(agent, home, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    refused = agent("doctor", "--json", "--call", *MODEL, replies=[ModelError("auth", "Wrong key.")])
    assert findings(refused)["model"] == {"check": "model", "ok": False, "detail": "Wrong key."}
    (home / "config.toml").write_text("modle = 1")
    assert "`model`" in findings(agent("doctor", "--json"))["config"]["detail"]
