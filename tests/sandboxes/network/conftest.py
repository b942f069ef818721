import os

import pytest

from tests.support.gateways import website, without_proxies


@pytest.fixture(autouse=True)
def no_proxy_of_the_developers(monkeypatch):
    for name in os.environ.keys() - without_proxies().keys():
        monkeypatch.delenv(name)


@pytest.fixture
def site():
    with website({"/": b"hello"}) as server:
        yield server
