import os

import pytest

from tests.support.gateways import PUBLIC, FakeInternet, without_proxies
from tests.support.web import serving


@pytest.fixture
def site():
    with serving() as server:
        yield server


@pytest.fixture(autouse=True)
def internet(site, monkeypatch):
    """Whatever a tool dials leads to `site`, or nowhere."""
    for name in os.environ.keys() - without_proxies().keys():
        monkeypatch.delenv(name)
    fake = FakeInternet({(PUBLIC, 80): site.server_port})
    monkeypatch.setattr("agent_tui_sandboxes.network.dialer.Internet", lambda: fake)
    return fake
