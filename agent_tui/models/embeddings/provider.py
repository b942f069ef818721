"""Any embedding model that litellm knows, through the model process."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from agent_tui.models.client import ModelProcess
from agent_tui.models.protocol import EmbeddingRequest, ModelError, Reply

from .protocol import EmbedderUnavailable, Vector

RETRY_DELAYS = (1, 4)
_TRANSIENT = ("rate_limit", "server")
_MAX_CHARACTERS = 4000


class Meter(Protocol):
    """Checks embedding calls against the budgets, and records their cost."""

    def reserve(self, tokens: int) -> AbstractAsyncContextManager[None]:
        """Reserves the cost of these tokens. Raises `EmbedderUnavailable` if the budget does not cover it."""

    def charge(self, reply: Reply, seconds: float) -> None: ...


class ProviderEmbedder:
    """An `Embedder` that calls a provider, within the budgets and with a few retries."""

    is_ready = True

    def __init__(self, model: str, api_base: str | None, meter: Meter, process: ModelProcess | None) -> None:
        """Without a `process` to share, it starts one when that is first needed."""
        self.name = model
        self._api_base = api_base
        self._meter = meter
        self._process = process
        self._owns_process = process is None

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        request = EmbeddingRequest(self.name, [text[:_MAX_CHARACTERS] for text in texts], self._api_base)
        delays = list(RETRY_DELAYS)
        while True:
            try:
                return self._checked((await self._try(request)).vectors, len(texts))
            except ModelError as error:
                if error.kind not in _TRANSIENT or not delays:
                    raise EmbedderUnavailable(str(error)) from error
                await asyncio.sleep(max(delays.pop(0), min(error.retry_after or 0, 60)))

    async def close(self) -> None:
        if self._owns_process and self._process:
            await self._process.close()
            self._process = None

    async def _try(self, request: EmbeddingRequest) -> Reply:
        # No token is shorter than a byte.
        async with self._meter.reserve(sum(len(text.encode(errors="replace")) for text in request.texts)):
            self._process = self._process or ModelProcess.spawn()
            began = time.monotonic()
            reply = await self._process.complete(request, lambda kind, text: None)
            self._meter.charge(reply, time.monotonic() - began)
        return reply

    def _checked(self, vectors: Sequence[Vector], count: int) -> list[Vector]:
        lengths = [math.hypot(*vector) for vector in vectors]
        is_even = len(vectors) == count and len(set(map(len, vectors))) <= 1
        if not is_even or not all(0 < length < math.inf for length in lengths):
            raise EmbedderUnavailable(
                f"{self.name} gave no usable vectors. Check that it is an embedding model."
            )
        return [
            [number / length for number in vector] for vector, length in zip(vectors, lengths, strict=True)
        ]
