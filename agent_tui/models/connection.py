"""A client's socket to the model process, on which many requests can be under way."""

from __future__ import annotations

import asyncio
import itertools
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from agent_tui_sandboxes.util import clock

from .frames import Frame, Increments, Terms, read_frame, write_frame
from .protocol import EmbeddingRequest, OnDelta, Reply, Request

if TYPE_CHECKING:
    from pathlib import Path

Inbox = asyncio.Queue[Frame | None]
CANNOT_START = 3  # the process's exit code when litellm does not load
EXIT_SECONDS = 0.5


class ConnectionLost(Exception):
    """The model process has ended, and the request may have gone out."""


class NotServed(Exception):
    """The request has not gone out, so another process can take it."""


class Connection:
    def __init__(self, channel: socket.socket) -> None:
        self.pid: int | None = None
        self.has_refused = False
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, Inbox] = {}
        self._increments = Increments()
        self._has_spoken = asyncio.Event()  # or has gone
        self._opening = asyncio.create_task(asyncio.open_unix_connection(sock=channel))
        self._reading = asyncio.create_task(self._read())

    @property
    def is_lost(self) -> bool:
        return self._reading.done()

    @property
    def is_idle(self) -> bool:
        return not self._inboxes

    async def greeted(self, seconds: float | None) -> None:
        with suppress(TimeoutError):
            async with clock.timeout(seconds):
                await self._has_spoken.wait()
        if self.pid is None or self.is_lost:
            raise NotServed

    async def complete(self, request: Request | EmbeddingRequest, terms: Terms, on_delta: OnDelta) -> Reply:
        """Only after `greeted`."""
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
                    self._has_spoken.set()
                elif inbox := self._inboxes.get(frame[1]):
                    inbox.put_nowait(frame)
        finally:
            writer.transport.abort()
            self._has_spoken.set()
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


class Link:
    def __init__(
        self, channel: socket.socket, process: subprocess.Popen[bytes] | None, is_shared: bool
    ) -> None:
        self.is_shared = is_shared
        self.was_running = process is None
        self.is_closed = False
        self._channel = channel
        self._process = process
        self._connection: Connection | None = None  # opened by the first request, which has an event loop

    @classmethod
    def private(cls, environment: Mapping[str, str]) -> Link:
        return cls(*_start(environment, None), is_shared=False)

    @classmethod
    def shared(cls, environment: Mapping[str, str], *terms: object) -> Link:
        """A private one where sharing is off, or has no safe place."""
        from . import identity, warm

        folder = None if warm.why_off(environment) else warm.private_folder()
        if folder is None:
            return cls.private(environment)
        address = folder / f"{identity.identity(environment, *terms)}.sock"
        channel = socket.socket(socket.AF_UNIX)
        channel.setblocking(False)
        with suppress(OSError):
            channel.connect(str(address))
            if warm.is_trusted(channel):
                return cls(channel, None, is_shared=True)
        channel.close()
        channel, process = _start(identity.essential(environment), address)
        threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie
        return cls(channel, process, is_shared=True)

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            self._connection = Connection(self._channel)
        return self._connection

    @property
    def pid(self) -> int | None:
        """That of a process which was running already is known once it has greeted us."""
        if self._process:
            return self._process.pid
        return self._connection.pid if self._connection else None

    @property
    def is_lost(self) -> bool:
        has_ended = self._process is not None and self._process.poll() is not None
        return self.is_closed or has_ended or bool(self._connection and self._connection.is_lost)

    async def close(self) -> int | None:
        """Ends a private process, and returns its exit code. A shared one is left to end by itself."""
        import asyncio

        self.is_closed = True
        code = await asyncio.to_thread(_stop, self._process) if self._process and not self.is_shared else None
        if self._connection:
            await self._connection.close()
        self._channel.close()
        return code


def _start(
    environment: Mapping[str, str], address: Path | None
) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-P", "-m", "agent_tui.models.worker", str(theirs.fileno())]
    with theirs:
        # -P and the folder keep a repository's own modules out. A session of its own keeps Ctrl+C out.
        # Nothing is written to a private one's standard input: it ends when that pipe closes, however we end.
        process = subprocess.Popen(
            [*command, os.fspath(address)] if address else command,
            stdin=subprocess.DEVNULL if address else subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    return ours, process


def _stop(process: subprocess.Popen[bytes]) -> int:
    assert process.stdin
    process.stdin.close()
    try:
        return process.wait(EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()
