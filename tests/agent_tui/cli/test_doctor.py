import json

import pytest

from agent_tui.models.embeddings import local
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


def test_memory_and_its_embedder_are_examined_without_a_download(agent, home, monkeypatch):
    monkeypatch.setattr("agent_tui.cli.doctor._check_sandboxes", lambda *_: ())

    def examine(embedder):
        (home / "config.toml").write_text(f'embedder = "{embedder}"')
        run = agent("doctor", "--json", "--model", "ollama/llama3", "--api-base", "http://scripted.invalid")
        assert run.code == 0
        return [
            (findings(run)[check]["ok"], findings(run)[check]["detail"]) for check in ("memory", "embedder")
        ]

    assert "first needed" in examine("local")[1][1]
    assert not (home / "memory").exists() and not (home / "models").exists()
    is_ok, detail = examine("openai/text-embedding-3-small")[1]
    assert is_ok is None and "OPENAI_API_KEY" in detail
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    is_ok, detail = examine("local")[1]
    assert is_ok is None and "agent-tui[embeddings]" in detail

    agent("memory", "add", "Indent with tabs.")
    assert examine("lexical")[0] == (True, "1 kept for this project and 0 for all projects")
    next(home.glob("memory/*/*.db")).write_text("no database" * 99)
    is_ok, detail = examine("lexical")[0]
    assert is_ok is None and "damaged" in detail
