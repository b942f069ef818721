"""A socket to a model process: one that was running already, or one that is started for it."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from .connection import Connection

CANNOT_START = 3  # the process's exit code when litellm does not load
EXIT_SECONDS = 0.5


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
            from .connection import Connection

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
