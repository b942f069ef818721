import ssl

import pytest

from agent_tui.errors import UsageError
from agent_tui.runs.broker import celery_app, configured_broker


@pytest.mark.parametrize(
    "url",
    [
        "redis://localhost",
        "redis://ann:hunter%2F2@[::1]:6380/3",
        "rediss://:hunter2@localhost/0?ssl_ca_certs=/etc/ours.pem&ssl_check_hostname=false",
        "redis+socket:///run/redis.sock?virtual_host=2",
    ],
)
def test_the_usual_urls_are_taken(monkeypatch, url):
    monkeypatch.setenv("AGENT_TUI_BROKER", url)

    assert configured_broker() == url


@pytest.mark.parametrize(
    "url",
    [
        *(f"redis://:hunter{sign}2@localhost:6379/0" for sign in "/?#;@["),
        "redis://ann:hunter2",
        "redis://:hunter2@localhost:99999",
        "redis://:hunter2@localhost/runs",
        "redis://localhost?pasword=hunter2",
    ],
)
def test_a_url_that_celery_would_misread_is_refused_and_not_quoted(monkeypatch, url):
    monkeypatch.setenv("AGENT_TUI_BROKER", url)

    with pytest.raises(UsageError, match="must be a Redis URL") as refusal:
        configured_broker()
    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize("options", ["", "?ssl_ca_certs=/etc/ours.pem"])
def test_the_certificate_of_a_broker_with_tls_is_checked(options):
    from redis import SSLConnection

    app = celery_app(f"rediss://localhost/0{options}")

    for connection in (app.connection_for_read(), app.connection_for_write()):
        unopened = SSLConnection(**connection.ssl)
        assert (unopened.cert_reqs, unopened.check_hostname) == (ssl.CERT_REQUIRED, True)


def test_a_broker_with_tls_may_have_a_companys_certificate(authority, monkeypatch):
    from redis import SSLConnection

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.pem))
    connection = celery_app("rediss://localhost/0").connection_for_read()
    assert SSLConnection(**connection.ssl).ca_data == authority.pem.read_text()
