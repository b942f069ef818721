import re

import pytest

from agent_tui.server import middleware
from agent_tui_sessions.errors import StoreError
from tests.support.service import bearer, serving

JSON = {"Content-Type": "application/json"}


def code_of(response):
    assert response.json()["error"].keys() == {"code", "message"}
    return response.status_code, response.json()["error"]["code"]


def test_every_route_but_the_probes_needs_a_token_in_the_header(repo):
    with serving(repo) as service:
        del service.client.headers["Authorization"]
        routes = service.client.get("/openapi.json").json()["paths"]
        open_ones = []
        for path, methods in routes.items():
            for method in methods:
                query = {"token": service.key, "access_token": service.key}
                response = service.client.request(method, path, params=query, content="{", headers=JSON)
                if response.status_code == 200:
                    open_ones.append(path)
                else:
                    assert code_of(response) == (401, "unauthorized")
        assert open_ones == ["/healthz", "/readyz"]
        assert service.client.get("/docs").status_code == 404


def test_hosts_and_origins_are_checked(repo):
    friend = "https://tools.example.org"
    with serving(repo, host_names=["agents.example.org"], origins=[friend]) as service:

        def get(**headers):
            return service.client.get("/v1/me", headers=headers)

        for host in ("localhost:1", "[::1]:1", "Agents.example.org"):
            assert get(Host=host).status_code == 200
        for host in ("example.org", "127.0.0.1.example.org", "localhost.example.org:1"):
            assert code_of(get(Host=host)) == (421, "unknown_host")
        for origin in ("null", "http://127.0.0.1:1", f"{friend}.example.net"):
            assert code_of(get(Origin=origin)) == (403, "forbidden")
        assert get(Origin=service.url).status_code == 200
        assert get(Origin=friend).headers["Access-Control-Allow-Origin"] == friend
        asking = {"Origin": friend, "Access-Control-Request-Method": "POST", "Authorization": ""}
        asking["Access-Control-Request-Headers"] = "authorization,content-type,idempotency-key"
        assert service.client.options("/v1/runs", headers=asking).status_code == 200


def test_bodies_are_limited_also_when_chunked(repo):
    body = b" " * (middleware.MAX_BODY_BYTES + 1)
    with serving(repo) as service:
        for content in (body, iter([body[:1000], body[1000:]])):
            assert code_of(service.client.post("/v1/runs", content=content, headers=JSON)) == (
                413,
                "too_large",
            )


def test_bad_requests_get_one_shape_and_name_the_cause(repo):
    causes = {
        b"{": "not valid JSON",
        b'{"repository": "sample"}': "`prompt`: Field required",
        b'{"repository": "sample", "prompt": " "}': "it is empty",
        rb'{"repository": "sample", "prompt": "\ud800"}': "`prompt`",
        rb'{"repository": "sample", "prompt": "a", "\ud800": 1}': "",
        b'{"repository": "sample", "prompt": "a", "settings": {"max_cost": NaN}}': "max_cost",
        b'{"repository": "sample", "prompt": "a", "settings": {"deny": ["bash(x)"]}}': "Write shell(x)",
    }
    with serving(repo) as service:
        for body, cause in causes.items():
            response = service.client.post("/v1/runs", content=body, headers=JSON)
            assert code_of(response) == (422, "invalid")
            assert cause in response.json()["error"]["message"]
        assert "Content-Type" in service.client.post("/v1/runs", data={"prompt": "a"}).text
        assert code_of(service.client.post("/v1/runs", content=b"[" * 500_000, headers=JSON))[0] in (400, 422)
        assert code_of(service.client.delete("/v1/runs")) == (405, "method_not_allowed")
        assert code_of(service.client.get("/v1/runs/%00")) == (404, "not_found")
        assert code_of(service.client.get("/v2")) == (404, "not_found")


@pytest.mark.parametrize(("fault", "status"), [(StoreError, 503), (RuntimeError, 500)])
def test_a_fault_is_explained_only_in_the_operators_log(repo, home, fault, status):
    def fail(*_):
        raise fault("/srv/private is full")

    with serving(repo) as service:
        service.ledger.list = fail
        response = service.client.get("/v1/runs")
    assert code_of(response)[0] == status
    assert "/srv/private" not in response.text
    log = (home / "logs" / "agent-tui.log").read_text()
    assert "/srv/private" in log
    assert service.key not in log


def test_metrics_are_for_the_operator_and_have_no_label_that_a_client_chooses(repo):
    with serving(repo) as service:
        assert code_of(service.client.get("/metrics")) == (403, "forbidden")
        for word in ("aaaaaaaaaaaa", "bbbbbbbbbbbb"):
            service.client.get(f"/v1/runs/{word}")
            service.client.request(word.upper(), f"/{word}")
        text = service.client.get("/metrics", headers=bearer(service.key_for("operator"))).text
    assert 'agent_tui_requests_total{method="GET",route="/v1/runs/{id}",status="404"} 2.0' in text
    assert 'agent_tui_runs{status="queued"} 0.0' in text
    assert not re.search("aaaa|alice", text, re.IGNORECASE)
