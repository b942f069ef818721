"""A client's end of the socket to the model process, on which many requests can be under way."""

import asyncio
import itertools
import socket
from collections.abc import Mapping

from .frames import Frame, read_frame, write_frame
from .protocol import EmbeddingRequest, OnDelta, Reply, Request


class ConnectionLost(Exception):
    """The model process has ended."""


class Connection:
    def __init__(self, channel: socket.socket) -> None:
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, asyncio.Queue[Frame | None]] = {}
        self._opening = asyncio.create_task(asyncio.open_unix_connection(sock=channel))
        self._reading = asyncio.create_task(self._read())

    @property
    def is_lost(self) -> bool:
        return self._reading.done()

    async def complete(
        self, request: Request | EmbeddingRequest, keys: Mapping[str, str], on_delta: OnDelta
    ) -> Reply:
        _, writer = await asyncio.shield(self._opening)
        if self.is_lost:
            raise ConnectionLost
        number = next(self._numbers)
        inbox = self._inboxes[number] = asyncio.Queue()
        try:
            write_frame(writer, "complete", number, request, keys)
            return await _receive(inbox, on_delta)
        except BaseException:
            write_frame(writer, "cancel", number)
            raise
        finally:
            del self._inboxes[number]

    async def wait_closed(self) -> None:
        if not self.is_lost:
            await self._reading

    async def _read(self) -> None:
        reader, writer = await self._opening
        try:
            while frame := await read_frame(reader):
                if inbox := self._inboxes.get(frame[1]):
                    inbox.put_nowait(frame)
        finally:
            writer.transport.abort()
            for inbox in self._inboxes.values():
                inbox.put_nowait(None)


async def _receive(inbox: asyncio.Queue[Frame | None], on_delta: OnDelta) -> Reply:
    while frame := await inbox.get():
        kind, _, value = frame
        if isinstance(value, Reply):
            return value
        if kind == "error":
            raise value
        on_delta(kind, value)
    raise ConnectionLost
