"""OAuth for MCP servers. Only `mcp login` opens a browser; a session uses the stored tokens."""

import asyncio
import logging
import secrets
import webbrowser
from collections.abc import Callable
from pathlib import Path

import httpx2
from mcp.client.oauth import BrowserAuth, FileOAuthStore, OAuthApp, OAuthError, StoreKey, UserAuth

from agent_tui.errors import UsageError
from agent_tui.models.keys import SERVICE
from agent_tui.util.text import one_line
from agent_tui_sandboxes.network.certificates import tls_context

from .launch import own_folder

_KEY_NAME = "mcp-tokens"
_CLIENT = "agent-tui"
_USER = "local"  # under which BrowserAuth keeps its tokens


def _store() -> "TokenStore":
    return TokenStore(own_folder("tokens"))


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(verify=tls_context())


def _account(url: str) -> UserAuth:
    return OAuthApp(_CLIENT, store=_store(), http_client_factory=_http_client).auth(url, user_id=_USER)


async def stored_login(url: str) -> UserAuth | None:
    """The stored login for a server, which refreshes its own tokens, or None."""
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
    """Deletes a server's stored tokens. Returns whether there were any."""
    account = await stored_login(url)
    if account:
        await account.delete_tokens()
    return account is not None


class TokenStore:
    """Stores tokens in a file encrypted with a key from the system keyring, or in a plain file without one.

    A token moves from the plain file to the encrypted one when it is first used with a keyring.
    """

    def __init__(self, folder: Path) -> None:
        self._plain = FileOAuthStore(folder, encryption_key=None)
        self._encrypted_folder = folder / "encrypted"
        self._encrypted: FileOAuthStore | None = None

    async def get(self, key: StoreKey, /) -> str | None:
        plain = await self._plain.get(key)
        # Opening a keyring can prompt, so a server without a login does not cause it.
        if plain is None and not self._encrypted_folder.exists():
            return None
        encrypted = await self._open_encrypted(create=plain is not None)
        if encrypted is None:
            return plain
        if plain is not None and await encrypted.compare_and_set(key, await encrypted.get(key), plain, None):
            await self._plain.compare_and_set(key, plain, None, None)
        return await encrypted.get(key)

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        await self.get(key)
        store = await self._open_encrypted(create=True) or self._plain
        return await store.compare_and_set(key, expected, value, ttl)

    async def is_encrypted(self) -> bool:
        return await self._open_encrypted(create=False) is not None

    async def _open_encrypted(self, create: bool) -> FileOAuthStore | None:
        if self._encrypted is None and (secret := await asyncio.to_thread(_encryption_key, create)):
            self._encrypted = FileOAuthStore(self._encrypted_folder, encryption_key=secret)
        return self._encrypted


def _encryption_key(create: bool) -> str | None:
    import keyring

    try:
        if create and keyring.get_password(SERVICE, _KEY_NAME) is None:
            keyring.set_password(SERVICE, _KEY_NAME, secrets.token_hex(32))
        return keyring.get_password(SERVICE, _KEY_NAME)
    except Exception as error:  # each backend has errors of its own
        logging.getLogger(__name__).info("The keyring cannot be used: %s", error)
        return None
