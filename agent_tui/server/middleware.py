"""The checks before any route: host, origin, token, rate and body size, in that order."""

import asyncio
import ipaddress
import time
from collections.abc import Callable
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_tui.util import logs
from agent_tui_sessions.errors import StoreError

from .auth import Authenticator
from .config import ServerConfig
from .errors import Refusal

MINUTE = 60
MAX_BODY_BYTES = 1_000_000
BODY_SECONDS = 30
GUARDED = ("/v1", "/metrics")
SUBPROTOCOL = "agent-tui.v1"
TOKEN_SUBPROTOCOL = "bearer."  # a browser can set no header on a WebSocket
_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
}


class RateLimiter:
    """A token bucket for each user."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._buckets: dict[str, tuple[float, float]] = {}  # tokens, and when; least recently used first

    def take(self, user: str, per_minute: int) -> None:
        now = self._clock()
        self._forget_full(now)
        tokens, then = self._buckets.pop(user, (per_minute, now))
        tokens = min(per_minute, tokens + (now - then) * per_minute / MINUTE)
        self._buckets[user] = (tokens - 1 if tokens >= 1 else tokens, now)
        if tokens < 1:
            wait = (1 - tokens) * MINUTE / per_minute
            raise Refusal("rate_limited", f"You may make {per_minute:,} requests a minute. Slow down.", wait)

    def _forget_full(self, now: float) -> None:
        while (oldest := next(iter(self._buckets), None)) and now - self._buckets[oldest][1] > MINUTE:
            del self._buckets[oldest]


class RequestChecks:
    """Middleware that runs the checks, adds security headers and turns exceptions into error responses."""

    def __init__(self, app: ASGIApp, config: ServerConfig, authenticator: Authenticator) -> None:
        self._app = app
        self._config = config
        self._authenticator = authenticator
        self._rates = RateLimiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_answered = False

        async def answer(message: Message) -> None:
            nonlocal is_answered
            is_answered = True
            if message["type"].endswith("response.start"):
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            await self._app(scope, await self._admit(scope, receive), answer)
        except Exception as error:
            refusal = error if isinstance(error, Refusal) else _of_fault(error)
            if not is_answered:
                await refusal.response()(scope, receive, answer)

    async def _admit(self, scope: Scope, receive: Receive) -> Receive:
        headers = Headers(scope=scope)
        self._check_host(headers.get("host", "").lower())
        self._check_origin(headers)
        if scope["path"].startswith(GUARDED):
            caller = await self._authenticator.identify(_token(scope, headers))
            self._rates.take(caller.user, self._config.limits_of(caller.user).requests_per_minute)
            scope.setdefault("state", {})["caller"] = caller
        return await _with_whole_body(headers, receive) if scope["type"] == "http" else receive

    def _check_host(self, host: str) -> None:
        """Refuses an unknown Host header, against DNS rebinding. An IP address is always allowed."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        with suppress(ValueError):
            ipaddress.ip_address(name)
            return
        if name not in ("localhost", self._config.host.lower(), *self._config.host_names):
            raise Refusal("unknown_host", f"This is not {name!r}. The operator can add it to `host_names`.")

    def _check_origin(self, headers: Headers) -> None:
        origin = headers.get("origin")
        own = [f"{scheme}://{headers['host'].lower()}" for scheme in ("http", "https")]
        if origin is not None and origin.lower() not in (*own, *self._config.origins):
            raise Refusal(
                "forbidden", f"Pages of {origin!r} are refused. The operator can add it to `origins`."
            )


def _token(scope: Scope, headers: Headers) -> str | None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    offered: list[str] = scope.get("subprotocols", [])
    return next(
        (it.removeprefix(TOKEN_SUBPROTOCOL) for it in offered if it.startswith(TOKEN_SUBPROTOCOL)), None
    )


async def _with_whole_body(headers: Headers, receive: Receive) -> Receive:
    too_large = Refusal("too_large", f"A body can have {MAX_BODY_BYTES:,} bytes. Send a shorter one.")
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    message: Message = {"more_body": True}
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while message.get("more_body"):
                message = await receive()
                body += message.get("body", b"")
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise Refusal("timeout", f"The body did not arrive within {BODY_SECONDS} s.") from None
    unread = [{**message, "body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _of_fault(error: Exception) -> Refusal:
    """Logs an unexpected error, and returns a generic refusal: the details name the server's paths."""
    logs.unexpected(error)
    if isinstance(error, StoreError):
        return Refusal("unavailable", "The store does not answer. Try again, or tell the operator.")
    return Refusal("internal", "The service failed unexpectedly. The operator's log has the details.")
