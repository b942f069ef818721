"""Signing in to a server. Only the user's own command opens a browser; a session just uses the tokens."""

import asyncio
import webbrowser
from collections.abc import Callable

import httpx2
from mcp.client.oauth import BrowserAuth, OAuthApp, OAuthError, UserAuth

from agent_tui.errors import UsageError
from agent_tui.util.text import one_line
from agent_tui_sandboxes.network.certificates import tls_context

from .launch import own_folder
from .token_store import TokenStore

_CLIENT = "agent-tui"
_USER = "local"  # under which BrowserAuth keeps its tokens


def _store() -> TokenStore:
    return TokenStore(own_folder("tokens"))


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(verify=tls_context())


def _account(url: str) -> UserAuth:
    return OAuthApp(_CLIENT, store=_store(), http_client_factory=_http_client).auth(url, user_id=_USER)


async def stored_login(url: str) -> UserAuth | None:
    """It refreshes the tokens by itself."""
    try:
        account = _account(url)
        return account if await account.get_tokens() else None
    except (OAuthError, ValueError):  # plain http on another machine, where no token would be sent
        return None


async def login(url: str, show: Callable[[str], None]) -> None:
    store = _store()

    async def open_url(address: str) -> None:
        show(f"Sign in with your browser. If it does not open, visit {address}")
        asyncio.get_running_loop().run_in_executor(None, webbrowser.open, address)

    try:
        browser = BrowserAuth(_CLIENT, store=store, open_url=open_url, http_client_factory=_http_client)
        await browser.for_server(url).authorize()
    except (OAuthError, ValueError) as error:
        raise UsageError(f"Signing in failed: {one_line(str(error), 400)}") from error
    if not await store.is_encrypted():
        show("There is no system keyring, so the tokens are kept in a plain file that only you can read.")


async def logout(url: str) -> bool:
    """Whether there were tokens to forget."""
    account = await stored_login(url)
    if account:
        await account.delete_tokens()
    return account is not None
