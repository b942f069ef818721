"""Two-way byte streams, and joining one to another."""

import asyncio
import ssl
from collections.abc import Coroutine
from typing import Any, Protocol

from .relay.relay import CHUNK


class Stream(Protocol):
    """A two-way byte stream: a socket, or a channel through the relay."""

    async def read(self) -> bytes:
        """The next bytes, or b"" at the end."""

    async def write(self, data: bytes) -> None:
        """Sends the data, waiting if the other side is slow to read."""

    def finish(self) -> None:
        """Closes the writing direction only."""

    def close(self) -> None: ...


class Socket:
    """A `Stream` over an asyncio connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self._writer = writer

    async def read(self) -> bytes:
        return await self.reader.read(CHUNK)

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        await self._writer.start_tls(context, server_hostname=host)

    def finish(self) -> None:
        if self._writer.can_write_eof():
            self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()


async def splice(one: Stream, other: Stream) -> None:
    """Copies data between two streams, in both directions, until both have ended."""
    async with asyncio.TaskGroup() as group:
        group.create_task(_copy(one, other))
        group.create_task(_copy(other, one))


async def _copy(source: Stream, target: Stream) -> None:
    try:
        while data := await source.read():
            await target.write(data)
        target.finish()
    except OSError:
        # What the target has already sent, such as the reason why it hung up, still goes the other way.
        target.close()


class Tasks:
    """A set of background tasks that are cancelled together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
