"""The client's end of the socket to the model process."""

import asyncio
import itertools
import socket
from contextlib import suppress

from agent_tui_sandboxes.util import clock

from .frames import Frame, IncrementTracker, SharingTerms, read_frame, write_frame
from .protocol import EmbeddingRequest, OnDelta, Reply, Request

Inbox = asyncio.Queue[Frame | None]


class ConnectionLost(Exception):
    """The model process has ended, and the request may have gone out."""


class NotServed(Exception):
    """The model process never sent the request to the provider, so another process can safely send it."""


class Connection:
    """Sends requests and routes the frames that come back. Many requests can be under way at once."""

    def __init__(self, channel: socket.socket) -> None:
        self.pid: int | None = None
        self.has_refused = False
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, Inbox] = {}
        self._increments = IncrementTracker()
        self._ready_or_lost = asyncio.Event()
        self._opening = asyncio.create_task(asyncio.open_unix_connection(sock=channel))
        self._reading = asyncio.create_task(self._read())

    @property
    def is_lost(self) -> bool:
        return self._reading.done()

    @property
    def is_idle(self) -> bool:
        return not self._inboxes

    async def wait_until_ready(self, seconds: float | None) -> None:
        with suppress(TimeoutError):
            async with clock.timeout(seconds):
                await self._ready_or_lost.wait()
        if self.pid is None or self.is_lost:
            raise NotServed

    async def complete(
        self, request: Request | EmbeddingRequest, terms: SharingTerms, on_delta: OnDelta
    ) -> Reply:
        """Sends a request and streams its reply. Call `wait_until_ready` first."""
        _, writer = self._opening.result()
        number = next(self._numbers)
        inbox = self._inboxes[number] = Inbox()
        try:
            with self._increments.sending(request) as increment:
                write_frame(writer, "complete", number, increment, terms)
            return await self._receive(inbox, on_delta)
        except BaseException:
            write_frame(writer, "cancel", number)
            raise
        finally:
            del self._inboxes[number]

    async def close(self) -> None:
        if not self.is_lost:
            _, writer = await asyncio.shield(self._opening)
            writer.transport.abort()
            await asyncio.wait([self._reading])

    async def _read(self) -> None:
        reader, writer = await self._opening
        try:
            while frame := await read_frame(reader):
                if frame[0] == "ready":
                    self.pid = frame[1]
                    self._ready_or_lost.set()
                elif inbox := self._inboxes.get(frame[1]):
                    inbox.put_nowait(frame)
        finally:
            writer.transport.abort()
            self._ready_or_lost.set()
            for inbox in self._inboxes.values():
                inbox.put_nowait(None)

    async def _receive(self, inbox: Inbox, on_delta: OnDelta) -> Reply:
        while frame := await inbox.get():
            kind, _, value = frame
            if isinstance(value, Reply):
                return value
            if kind == "error":
                raise value
            if kind == "refused":
                self.has_refused = True
                raise NotServed
            on_delta(kind, value)
        raise ConnectionLost
