"""Embeds text with a small local model, which runs in a process of its own (`worker`)."""

import asyncio
import json
import math
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from agent_tui.config import paths
from agent_tui_sandboxes.network.certificates import with_absolute_paths

from .protocol import EmbedderUnavailable, Vector

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"
RETRY_SECONDS = 600  # after a failure, nothing is tried for this long
NEEDS_EXTRA = "The local embedding model needs the `embeddings` extra: install `agent-tui[embeddings]`."
_LIBRARIES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_BATCH = 16
_MAX_CHARACTERS = 4000  # far more than the model reads
_MAX_LINE_BYTES = 2**22


def model_folder() -> Path:
    return paths.data_folder() / "models" / REPOSITORY.partition("/")[2]


def is_installed() -> bool:
    return all(map(find_spec, _LIBRARIES))


def is_downloaded(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (TOKENIZER, WEIGHTS))


class LocalEmbedder:
    """An `Embedder` that starts its process, and downloads the model, when first asked for a vector."""

    name = REPOSITORY

    def __init__(self, on_progress: Callable[[str], None] = lambda text: None) -> None:
        """`on_progress` is told how the download goes, and gets an empty text when it is over."""
        self._on_progress = on_progress
        self._process: Process | None = None
        self._lock = asyncio.Lock()
        self._exchanges: set[asyncio.Task[list[Vector] | str]] = set()
        self._failure = ""
        self._retry_at = 0.0

    @property
    def is_ready(self) -> bool:
        return is_downloaded(model_folder())

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        vectors: list[Vector] = []
        for start in range(0, len(texts), _BATCH):
            # A caller that gives up must neither stop the download nor leave its answer in the pipe.
            exchange = asyncio.create_task(self._exchange(texts[start : start + _BATCH]))
            self._exchanges.add(exchange)
            exchange.add_done_callback(self._exchanges.discard)
            answer = await asyncio.shield(exchange)
            if isinstance(answer, str):
                raise EmbedderUnavailable(answer)
            vectors += answer
        return vectors

    async def close(self) -> None:
        """Ends the process for good, so that background work cannot start it again."""
        self._failure = "The embedding model has been closed."
        self._retry_at = math.inf
        for exchange in self._exchanges:
            exchange.cancel()
        await asyncio.gather(*self._exchanges, return_exceptions=True)
        await self._stop()

    async def _exchange(self, texts: Sequence[str]) -> list[Vector] | str:
        """The vectors, or why there are none."""
        async with self._lock:
            if time.monotonic() < self._retry_at:
                return self._failure
            try:
                return await self._ask(await self._running(), texts)
            except (EmbedderUnavailable, OSError) as error:
                self._failure = str(error)
                self._retry_at = time.monotonic() + RETRY_SECONDS
                await self._stop()
                return self._failure

    async def _running(self) -> Process:
        if self._process and self._process.returncode is None:
            return self._process
        await self._stop()
        if not is_installed():
            raise EmbedderUnavailable(NEEDS_EXTRA)
        # -P and the folder keep a repository's own modules out. A session of its own keeps Ctrl+C out.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(model_folder())]
        self._process = await asyncio.create_subprocess_exec(
            *command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            cwd="/",
            env=with_absolute_paths(os.environ),
            start_new_session=True,
            limit=_MAX_LINE_BYTES,
        )
        return self._process

    async def _ask(self, process: Process, texts: Sequence[str]) -> list[Vector]:
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps([text[:_MAX_CHARACTERS] for text in texts]).encode() + b"\n")
        while line := await process.stdout.readline():
            kind, value = json.loads(line)
            if kind == "vectors":
                return list(value)
            if kind == "error":
                raise EmbedderUnavailable(value)
            self._on_progress(value)
        raise EmbedderUnavailable(
            f"The embedding process ended unexpectedly (exit code {await process.wait()})."
        )

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            await process.wait()
