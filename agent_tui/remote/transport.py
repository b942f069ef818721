"""Sends authenticated HTTP requests, and turns failures into `ServiceError`."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from agent_tui import __version__
from agent_tui.errors import UsageError
from agent_tui.util.text import one_line
from agent_tui_sandboxes.network.certificates import tls_context, untrusted_advice

from .address import Address

M = TypeVar("M", bound=BaseModel)
CONNECT_SECONDS = 10
SILENT_SECONDS = 45  # three of a stream's heartbeats
MAX_BYTES = 256 * 2**20  # of one answer, or one frame of a stream
_TOKEN = re.compile(r"[!-~]{1,8192}")


class ServiceError(UsageError):
    """A request failed. `code` says why, such as `not_found`, and `status` is the HTTP status."""

    def __init__(self, message: str, code: str, status: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.retry_after = retry_after  # seconds

    @property
    def may_pass(self) -> bool:
        """Whether the same request may work later."""
        return self.status == 429 or self.status >= 500


class Unreachable(ServiceError):
    """No answer came. The request may have arrived all the same."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "unreachable")

    @property
    def may_pass(self) -> bool:
        return True


class Transport:
    """The HTTP connection to one service."""

    def __init__(self, address: Address, token: str) -> None:
        if not _TOKEN.fullmatch(token.strip()):
            raise UsageError("That is not a token: expected one word of plain characters. Copy it again.")
        self._url = address.url
        self._http = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {token.strip()}", "User-Agent": f"agent-tui/{__version__}"},
            timeout=httpx.Timeout(SILENT_SECONDS, connect=CONNECT_SECONDS),
            verify=tls_context(),
            trust_env=not address.is_loopback,  # never send loopback traffic through a proxy
        )

    async def close(self) -> None:
        await self._http.aclose()

    @asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        """Yields a successful response, unread. It follows no redirect, which could leak the token."""
        try:
            async with self._http.stream(method, f"{self._url}/v1{path}", **options) as response:
                if not response.is_success:
                    raise self._refusal(response, await self._body(response))
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unreachable(f"{self._url} cannot be reached: {_cause(error)}.") from error

    async def read(self, method: str, path: str, **options: Any) -> bytes:
        async with self.open(method, path, **options) as response:
            return await self._body(response)

    async def fetch(self, kind: type[M], method: str, path: str, **options: Any) -> M:
        body = await self.read(method, path, **options)
        try:
            return kind.model_validate_json(body)
        except ValidationError as error:
            raise self.unexpected_response("its answer was not understood") from error

    def unexpected_response(self, symptom: str, status: int = 0) -> ServiceError:
        """The error for a response that an agent-tui service would not give."""
        message = f"{self._url} does not seem to be an agent-tui service: {symptom}. Check the address."
        return ServiceError(message, "strange", status)

    async def _body(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                raise ServiceError(f"The answer is larger than {MAX_BYTES // 2**20} MB.", "too_large")
        return bytes(body)

    def _refusal(self, response: httpx.Response, body: bytes) -> ServiceError:
        status = response.status_code
        wait = response.headers.get("Retry-After", "")
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            error = json.loads(body)["error"]
            seconds = float(wait) if wait.isdecimal() else 0.0
            return ServiceError(one_line(str(error["message"]), 2000), str(error["code"]), status, seconds)
        if response.has_redirect_location:
            return self.unexpected_response(f"it points to {one_line(response.headers['Location'])}", status)
        if status >= 500:  # from a proxy, most likely
            return ServiceError(f"{self._url} is not available (HTTP {status}).", "unavailable", status)
        return self.unexpected_response(f"it answered with HTTP {status}", status)


def _cause(error: Exception) -> str:
    if isinstance(error, httpx.TimeoutException):
        return "it did not answer in time"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"its certificate is not trusted. {untrusted_advice()}"
    if "connection attempts failed" in str(error):
        return "nothing answers at that address"
    if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
        return "the connection broke"
    return one_line(str(error) or type(error).__name__).rstrip(".")
