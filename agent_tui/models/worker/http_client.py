"""The HTTP client that litellm is given. It trusts our authorities and records each response."""

import os
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from hashlib import sha256
from typing import Any

import httpx
import litellm
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

from agent_tui.config import paths
from agent_tui_sandboxes.network.certificates import company_bundle, tls_context

from .raw_response import RawResponse
from .target import Target

# These take it as the argument `client`. Those that go through OpenAI's SDK take `aclient_session` instead.
_TAKE_A_CLIENT = (
    *("anthropic", "azure_ai", "bedrock", "deepseek", "fireworks_ai", "gemini", "groq", "hosted_vllm"),
    *("minimax", "mistral", "ollama", "openrouter", "together_ai", "vertex_ai", "xai"),
)
_AWS = ("bedrock", "sagemaker")  # litellm hands `ssl_verify` on to boto3, which takes no context

_recording: ContextVar[RawResponse | None] = ContextVar("recording", default=None)


def tls_arguments(target: Target) -> dict[str, Any]:
    """For any call of litellm."""
    _handler()
    os.environ.update(_bundle_variables())  # each time, as a change of keys resets the environment
    return {"ssl_verify": _tls()} if _tls() and not target.provider.startswith(_AWS) else {}


def client_arguments(target: Target) -> dict[str, Any]:
    """For a completion."""
    return tls_arguments(target) | ({"client": _handler()} if target.provider in _TAKE_A_CLIENT else {})


@contextmanager
def recording(raw: RawResponse) -> Iterator[None]:
    """`raw` stays empty where litellm uses a client of its own, as for the Responses API."""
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
    """The clients that litellm and the cloud SDKs make for themselves take only a file, from a variable."""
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
