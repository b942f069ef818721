"""The HTTP client that litellm is given. It trusts the user's certificates, and records each response."""

import json
import os
import re
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property
from hashlib import sha256
from typing import Any

import httpx
import litellm
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

from agent_tui.config import paths
from agent_tui_sandboxes.network.certificates import company_bundle, tls_context

from .target import Target

_ENDING_OR_ERROR = re.compile(rb'"(error|finish_reason|finishReason|stop_reason|done_reason)"\s*:\s*["{]')
_BEDROCK_ENDING = re.compile(rb'"stopReason"\s*:\s*"([^"]+)"')  # in a binary stream
# These take it as the argument `client`. Those that go through OpenAI's SDK take `aclient_session` instead.
_TAKE_A_CLIENT = (
    *("anthropic", "azure_ai", "bedrock", "deepseek", "fireworks_ai", "gemini", "groq", "hosted_vllm"),
    *("minimax", "mistral", "ollama", "openrouter", "together_ai", "vertex_ai", "xai"),
)
_AWS = ("bedrock", "sagemaker")  # litellm hands `ssl_verify` on to boto3, which takes no context


@dataclass
class RawResponse:
    """A response as the provider sent it, for details that litellm drops. Read it once it has ended."""

    status: int = 0
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    pieces: list[bytes] = field(default_factory=list)

    @property
    def endings(self) -> list[str]:
        """Each reason for ending that the stream gave, in any wire format."""
        if "amazon.eventstream" in self.headers.get("content-type", ""):
            return [name.decode(errors="replace") for name in _BEDROCK_ENDING.findall(self._body)]
        paths = [("choices", 0, "finish_reason"), ("candidates", 0, "finishReason"), ("delta", "stop_reason")]
        return [str(it) for it in self._values(*paths, ("done_reason",))]

    @property
    def upstream_endings(self) -> list[str]:
        """What a router such as OpenRouter was told by the provider behind it."""
        return [str(it) for it in self._values(("choices", 0, "native_finish_reason"))]

    @property
    def error(self) -> dict[str, Any]:
        """The error object in the body or in the stream. Empty if there is none."""
        for error in self._values(("error",), (0, "error"), ("choices", 0, "error")):
            return error if isinstance(error, dict) else {"message": str(error)}
        return {}

    def _values(self, *paths: tuple[str | int, ...]) -> list[Any]:
        return [value for event in self._events for path in paths if (value := _at(event, path))]

    @cached_property
    def _events(self) -> list[object]:
        lines = self._body.splitlines() if self.status < 400 else [self._body]
        events = []
        for line in filter(_ENDING_OR_ERROR.search, lines):
            with suppress(ValueError, RecursionError):
                events.append(json.loads(line.removeprefix(b"data:")))
        return events

    @cached_property
    def _body(self) -> bytes:
        try:  # undoes any compression
            return httpx.Response(200, headers=self.headers, content=b"".join(self.pieces)).content
        except httpx.DecodingError:
            return b""


def _at(value: Any, path: tuple[str | int, ...]) -> Any:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


_recording: ContextVar[RawResponse | None] = ContextVar("recording", default=None)


def tls_arguments(target: Target) -> dict[str, Any]:
    """The arguments that make any call of litellm trust the user's certificate authorities."""
    _handler()
    os.environ.update(_bundle_variables())  # each time, as a change of keys resets the environment
    return {"ssl_verify": _tls()} if _tls() and not target.provider.startswith(_AWS) else {}


def client_arguments(target: Target) -> dict[str, Any]:
    """Like `tls_arguments`, plus our HTTP client, for a chat request."""
    return tls_arguments(target) | ({"client": _handler()} if target.provider in _TAKE_A_CLIENT else {})


@contextmanager
def recording(raw: RawResponse) -> Iterator[None]:
    """Records the response in `raw`. It stays empty where litellm uses its own client."""
    token = _recording.set(raw)
    try:
        yield
    finally:
        _recording.reset(token)


@cache
def _tls() -> ssl.SSLContext | None:
    return None if "SSL_VERIFY" in os.environ else tls_context()  # litellm's own variable


@cache
def _handler() -> Any:
    handler = AsyncHTTPHandler(event_hooks={"response": [_record]}, ssl_verify=_tls())
    litellm.aclient_session = handler.client
    return handler


@cache
def _bundle_variables() -> dict[str, str]:
    """Writes the user's certificates to a file, and returns the variables that point to it.

    The clients that litellm and the cloud SDKs make for themselves take them no other way.
    """
    if not (bundle := company_bundle(["AWS_CA_BUNDLE"])):
        return {}
    path = paths.data_folder() / "authorities" / f"{sha256(bundle.encode()).hexdigest()[:16]}.pem"
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(bundle)
        draft.replace(path)
    except OSError:
        return {}  # our own client still works
    return dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"), str(path))


async def _record(response: httpx.Response) -> None:
    if (raw := _recording.get()) and isinstance(response.stream, httpx.AsyncByteStream):
        raw.status, raw.headers, raw.pieces = response.status_code, response.headers, []
        response.stream = _RecordedStream(response.stream, raw.pieces)


class _RecordedStream(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, pieces: list[bytes]) -> None:
        self._stream = stream
        self._pieces = pieces

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._stream:
            self._pieces.append(piece)
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()
