"""Authenticates a caller by API key or JWT, and creates the service's tables.

Keys are stored only as hashes.
"""

import asyncio
import hashlib
import json
import os
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

import jwt

from agent_tui.config.paths import EVAL_OWNER
from agent_tui.errors import UsageError
from agent_tui_sandboxes.network.certificates import tls_context
from agent_tui_sessions.store import Store

from .config import Jwt
from .errors import Refusal

# API keys and idempotency keys. A released step never changes: add one.
STEPS = (
    """CREATE TABLE server_keys (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, digest TEXT NOT NULL UNIQUE, note TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL, expires DOUBLE PRECISION, revoked DOUBLE PRECISION)""",
    """CREATE TABLE server_requests (
        owner TEXT NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL, run TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL, PRIMARY KEY (owner, name))""",
)
PREFIX = "atk_"
MAX_USER_CHARACTERS = 255
_COLUMNS = "id, owner, note, created, expires, revoked"
CLOCK_SKEW_SECONDS = 30
CACHE_SECONDS = 0.5
ISSUER_SECONDS = 5  # for an answer, and until the next try if none came


def ensure_tables(store: Store) -> None:
    store.ensure_tables("server", STEPS)


@dataclass(frozen=True)
class Key:
    """An API key's record, without its secret."""

    id: str
    user: str
    note: str
    created: float
    expires: float | None
    revoked: float | None

    @property
    def status(self) -> str:
        if self.revoked is not None:
            return "revoked"
        return "expired" if self.expires is not None and self.expires <= time.time() else "active"


def is_user_name(name: object) -> bool:
    if not isinstance(name, str) or name == EVAL_OWNER:  # its runs are in the same ledger
        return False
    return 0 < len(name) <= MAX_USER_CHARACTERS and name.isprintable() and name == name.strip()


class Keys:
    """Creates, finds and revokes the API keys in the store."""

    def __init__(self, store: Store) -> None:
        ensure_tables(store)
        self._store = store

    def create(self, user: str, note: str = "", expires: float | None = None) -> tuple[Key, str]:
        """Returns the key and its token. The token is not stored, so it cannot be shown again."""
        if not is_user_name(user):
            raise UsageError(
                f"A user's name is 1 to {MAX_USER_CHARACTERS} printable characters, with no outer space, "
                f"and is not `{EVAL_OWNER}`."
            )
        key = Key(secrets.token_hex(6), user, note, time.time(), expires, None)
        token = f"{PREFIX}{key.id}_{secrets.token_hex(32)}"
        sql = "INSERT INTO server_keys (id, owner, digest, note, created, expires) VALUES (?, ?, ?, ?, ?, ?)"
        self._store.execute(sql, key.id, user, _digest(token), note, key.created, expires)
        return key, token

    def all(self) -> list[Key]:
        return self._select("ORDER BY created")

    def of_token(self, token: str) -> Key | None:
        return next(iter(self._select("WHERE digest = ?", _digest(token))), None)

    def get(self, key_id: str) -> Key | None:
        return next(iter(self._select("WHERE id = ?", key_id)), None)

    def revoke(self, name: str) -> Key:
        """Revokes a key, given the start of its id or the whole key."""
        key_id = name.removeprefix(PREFIX).partition("_")[0]
        found = [key for key in self.all() if key_id and key.id.startswith(key_id)]
        if len(found) != 1:
            count = "Several keys start" if found else "No key starts"
            raise UsageError(f"{count} with {key_id!r}. `agent-tui serve keys list` shows their ids.")
        sql = "UPDATE server_keys SET revoked = ? WHERE id = ? AND revoked IS NULL"
        self._store.execute(sql, time.time(), found[0].id)
        return found[0]

    def _select(self, rest: str, *parameters: str) -> list[Key]:
        rows = self._store.query(f"SELECT {_COLUMNS} FROM server_keys {rest}", *parameters)
        return [Key(user=row.pop("owner"), **row) for row in rows]


def _digest(token: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


@dataclass(frozen=True)
class Caller:
    """An authenticated user, with the id of their API key or the expiry of their JWT."""

    user: str
    key_id: str | None = None
    expires: float | None = None


class Authenticator:
    """Turns a bearer token into a `Caller`."""

    def __init__(self, keys: Keys, config: Jwt | None) -> None:
        self._keys = keys
        self._issuer = Issuer(config) if config else None
        self._active: dict[str, bool] = {}  # a short-lived cache, so that a key's streams share one query
        self._active_until = 0.0

    async def identify(self, token: str | None) -> Caller:
        if not token:
            raise Refusal("unauthorized", "Send a key or a JWT in the header `Authorization: Bearer TOKEN`.")
        if self._issuer and not token.startswith(PREFIX):
            return await self._issuer.identify(token)
        key = self._keys.of_token(token)
        if key is None or key.status != "active":
            status = key.status if key else "not known"
            raise Refusal("unauthorized", f"This key is {status}. Ask the operator for a new one.")
        return Caller(key.user, key.id)

    def is_still_valid(self, caller: Caller) -> bool:
        """Whether the token has neither expired nor been revoked since. Open streams check this."""
        if caller.key_id is None:
            return caller.expires is not None and time.time() < caller.expires
        if time.monotonic() >= self._active_until:
            self._active.clear()
            self._active_until = time.monotonic() + CACHE_SECONDS
        if caller.key_id not in self._active:
            key = self._keys.get(caller.key_id)
            self._active[caller.key_id] = key is not None and key.status == "active"
        return self._active[caller.key_id]


class Issuer:
    """Checks JWTs against the one issuer that the operator named."""

    def __init__(self, config: Jwt) -> None:
        self._config = config
        self._published = PublishedKeys(config.jwks_url) if config.jwks_url else None
        self._key = b"" if self._published else _fixed_key(config)

    async def identify(self, token: str) -> Caller:
        config = self._config
        try:
            claims = jwt.decode(
                token,
                await self._published.key_for(token) if self._published else self._key,
                algorithms=config.algorithms,
                audience=config.audience,
                issuer=config.issuer,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "aud", "iss", config.user_claim]},
            )
        except (jwt.PyJWTError, OverflowError, RecursionError, TypeError, ValueError) as error:
            raise Refusal("unauthorized", f"This token is refused: {str(error).rstrip('.')}.") from error
        if not is_user_name(claims[config.user_claim]):
            raise Refusal("unauthorized", f"The token's claim `{config.user_claim}` is not a user's name.")
        return Caller(claims[config.user_claim], expires=int(claims["exp"]) + CLOCK_SKEW_SECONDS)


class PublishedKeys:
    """Fetches the issuer's JWKS, one request at a time so that a hanging issuer cannot use up all threads."""

    def __init__(self, url: str) -> None:
        self._client = jwt.PyJWKClient(url, timeout=ISSUER_SECONDS, ssl_context=tls_context())
        self._lock = asyncio.Lock()
        self._next_try = 0.0

    async def key_for(self, token: str) -> jwt.PyJWK:
        async with self._lock:
            if time.monotonic() >= self._next_try:
                try:
                    return await asyncio.to_thread(self._client.get_signing_key_from_jwt, token)
                except (jwt.PyJWKClientConnectionError, json.JSONDecodeError, OSError):
                    self._next_try = time.monotonic() + ISSUER_SECONDS
        raise Refusal("unavailable", "The issuer's keys cannot be fetched. Try again later.")


def _fixed_key(config: Jwt) -> bytes:
    if config.secret_variable:
        secret = os.environb.get(config.secret_variable.encode(), b"")
        needed = max(int(name.removeprefix("HS")) // 8 for name in config.algorithms)
        if len(secret) < needed:
            raise UsageError(f"Set {config.secret_variable} to the JWT secret, of at least {needed} bytes.")
        return secret
    path = Path(config.public_key or "")
    try:
        key = path.read_bytes()
        if b"PRIVATE KEY" in key:
            raise ValueError("it is a private key")
        for name in config.algorithms:
            jwt.get_algorithm_by_name(name).prepare_key(key)
    except (OSError, ValueError, TypeError, jwt.PyJWTError) as error:
        names = ", ".join(config.algorithms)
        raise UsageError(f"{path} must hold a public key for {names}, as PEM: {error}") from error
    return key
