import socket
import ssl
import subprocess

import httpx
import pytest

from agent_tui.errors import UsageError
from agent_tui.models.scripted import call, say
from tests.support.command_line import wait_until
from tests.support.redis import Workers, redis_server
from tests.support.service import Held, bearer, serving


def test_a_shutdown_drains_and_the_next_start_carries_the_runs_on(repo):
    held = Held(call("shell", command="echo once >> count"))
    replies = [call("write_file", path="asked", content="x"), held]
    with serving(repo, replies, drain_seconds=600) as service:
        waiting = service.create(settings={"mode": "ask"})
        service.approval(waiting)
        working = service.create()
        held.wait_until_asked()
        with service.stream(working) as frames:
            service.stop()
            wait_until(lambda: service.client.get("/readyz").status_code == 503)
            assert service.client.get("/healthz").status_code == 200
            assert service.post_run().json()["error"]["code"] == "unavailable"
            held.release()
            received = list(frames)
    assert [it["outcome"] for it in received if it["type"] == "tool_finished"] == ["ok"]
    assert received[-1] == {"type": "end", "reason": "shutdown"}

    with serving(repo) as service:
        service.wait(working, "done")
        assert service.client.get(f"/v1/runs/{working}/patch").text.count("+once") == 1
        service.decide(waiting)
        assert service.wait(waiting, "done")["result"]["changed_files"] == ["asked"]


def test_a_second_signal_does_not_wait_for_the_model(repo):
    held = Held(say())
    with serving(repo, [held], drain_seconds=600) as service:
        run_id = service.create()
        held.wait_until_asked()
        with service.stream(run_id) as frames:
            service.stop()
            service.stop()
            assert [*frames][-1]["reason"] == "shutdown"


def test_a_port_that_is_taken_is_named(repo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UsageError, match=f"Port {port} .* in use"), serving(repo, port=port):
            pass


def test_it_speaks_tls(repo, tmp_path):
    tls = {"certificate": str(tmp_path / "certificate.pem"), "key": str(tmp_path / "key.pem")}
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", tls["certificate"], "-keyout", tls["key"]]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    with serving(repo, tls=tls) as service:
        trusting = ssl.create_default_context(cafile=tls["certificate"])
        me = httpx.get(f"{service.url}/v1/me", headers=bearer(service.key), verify=trusting, trust_env=False)
    assert (me.url.scheme, me.json()["user"]) == ("https", "alice")


def test_with_a_broker_a_worker_does_the_run_and_the_service_follows(repo, store_url, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_STORE", store_url)
    with (
        redis_server() as redis,
        Workers(tmp_path / "workers", store_url, redis.url) as workers,
        serving(repo, broker=redis.url, settings={"mode": "ask"}) as service,
    ):
        run_id = service.create("$ touch made")
        wait_until(lambda: redis.client().llen("agent-tui.default") == 1)
        workers.start("one", module="tests.support.obedient")
        with service.stream(run_id) as frames:
            service.decide(run_id)
            received = list(frames)
        assert [it for it in received if "seq" in it] == service.log(run_id)
        assert service.wait(run_id, "done")["result"]["changed_files"] == ["made"]
        assert "made" in service.client.get(f"/v1/runs/{run_id}/patch").text
        assert service.client.get(f"/v1/runs/{run_id}/export?format=bundle").content.startswith(b"PK")
        assert service.model.requests == []
