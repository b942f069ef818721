"""Tells who a token belongs to."""

import asyncio
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

import jwt

from agent_tui.errors import UsageError
from agent_tui_sandboxes.network.certificates import tls_context

from .config import Jwt
from .errors import Refusal
from .keys import PREFIX, Keys, is_user_name

CLOCK_SKEW_SECONDS = 30
REMEMBERED_SECONDS = 0.5
ISSUER_SECONDS = 5  # for an answer, and until the next try if none came


@dataclass(frozen=True)
class Caller:
    user: str
    key_id: str | None = None
    expires: float | None = None


class Callers:
    def __init__(self, keys: Keys, config: Jwt | None) -> None:
        self._keys = keys
        self._issuer = Issuer(config) if config else None
        self._active: dict[str, bool] = {}  # by key, so that its many streams share one query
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
        """For a stream, which outlasts the request that opened it."""
        if caller.key_id is None:
            return caller.expires is not None and time.time() < caller.expires
        if time.monotonic() >= self._active_until:
            self._active.clear()
            self._active_until = time.monotonic() + REMEMBERED_SECONDS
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
    """Asks one at a time, or requests that wait for a silent issuer would take the threads of all runs."""

    def __init__(self, url: str) -> None:
        self._client = jwt.PyJWKClient(url, timeout=ISSUER_SECONDS, ssl_context=tls_context())
        self._turn = asyncio.Lock()
        self._next_try = 0.0

    async def key_for(self, token: str) -> jwt.PyJWK:
        async with self._turn:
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
