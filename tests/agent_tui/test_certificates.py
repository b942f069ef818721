"""The clients other than the model's trust a company's authority once it is named, and not before."""

from contextlib import suppress

import pytest

from agent_tui.config.settings import McpServer
from agent_tui.extensions.mcp.connection import over_http
from agent_tui.models.local_servers import served_models
from agent_tui.remote import Client, ServiceError, Unreachable
from agent_tui.server.auth import PublishedKeys
from agent_tui.telemetry.sdk import CollectorSession
from tests.support.web import serving


async def ask_a_collector(url):
    with CollectorSession(url) as line, suppress(OSError):
        line.post(url)


async def ask_a_service(url):
    async with Client(url, "token") as client:
        with pytest.raises((ServiceError, Unreachable)):
            await client.repositories()


async def ask_a_local_server(url):
    assert served_models("llama_cpp", url) == []


async def ask_an_issuer(url):
    import jwt

    with pytest.raises(jwt.PyJWKClientError):
        PublishedKeys(url)._client.fetch_data()


async def ask_an_mcp_server(url):
    import mcp

    with pytest.raises(ExceptionGroup):
        async with mcp.Client(over_http(McpServer(url=url), lambda: None)):
            pass


@pytest.mark.parametrize(
    "ask", [ask_a_collector, ask_a_service, ask_a_local_server, ask_an_issuer, ask_an_mcp_server]
)
async def test_a_client_trusts_the_named_authority(authority, monkeypatch, ask):
    with serving() as site:  # it has no pages, so all that counts is whether a request arrives
        url = authority.secure(site)
        await ask(url)
        assert not site.hits
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(authority.pem))
        await ask(url)
        assert site.hits
