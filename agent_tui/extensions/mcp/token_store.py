"""Keeps OAuth tokens in a file that is encrypted with a key from the system keyring, where there is one."""

import asyncio
import logging
import secrets
from pathlib import Path

from mcp.client.oauth import FileOAuthStore, StoreKey

from agent_tui.models.keys import SERVICE

_KEY_NAME = "mcp-tokens"


class TokenStore:
    """A token in the plain file moves to the encrypted one as soon as it is used with a keyring at hand."""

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
