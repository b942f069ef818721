"""Starts the model process and speaks for it.

The command line imports this before anything else, so that litellm loads while the rest gets ready.
Whatever `spawn` does not need is imported later.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .connection import Connection
    from .protocol import EmbeddingRequest, ModelError, OnDelta, Reply, Request

CANNOT_START = 3  # the process's exit code when litellm does not load
EXIT_SECONDS = 0.5


class ModelProcess:
    _process: subprocess.Popen[bytes]
    _channel: socket.socket
    _connection: Connection | None  # opened by the first request, which has an event loop

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = dict(environment)
        self._entered_keys: dict[str, str] = {}
        self._start()

    @classmethod
    def spawn(cls, environment: Mapping[str, str] | None = None) -> ModelProcess:
        """Returns at once. Requests wait in the socket until the process is ready."""
        return cls(os.environ if environment is None else environment)

    @property
    def pid(self) -> int:
        return self._process.pid

    def set_key(self, variable: str, value: str) -> None:
        self._entered_keys[variable] = value

    async def complete(self, request: Request | EmbeddingRequest, on_delta: OnDelta) -> Reply:
        import asyncio

        from .connection import Connection, ConnectionLost

        keys = await asyncio.to_thread(self._keys)
        if self._process.poll() is not None or (self._connection and self._connection.is_lost):
            self._restart()
        process = self._process
        self._connection = self._connection or Connection(self._channel)
        try:
            return await self._connection.complete(request, keys, on_delta)
        except ConnectionLost:
            raise _ended(await asyncio.to_thread(_stop, process)) from None

    async def close(self) -> None:
        import asyncio

        await asyncio.to_thread(_stop, self._process)
        if self._connection:
            await self._connection.wait_closed()
        self._channel.close()

    def _keys(self) -> dict[str, str]:
        """A key entered in this run comes before the environment's, and that before a stored one."""
        from .keys import stored_keys

        stored = stored_keys()
        unset = [name for name in stored if not self._environment.get(name, "").strip()]
        return {name: stored[name] for name in unset} | self._entered_keys

    def _start(self) -> None:
        self._connection = None
        self._channel, theirs = socket.socketpair()
        with theirs:
            # -P and the folder keep a repository's own modules out. A session of its own keeps Ctrl+C out.
            # Nothing is written to its standard input: it ends when that pipe closes, however we end.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "agent_tui.models.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env=_with_absolute_paths(self._environment),
                start_new_session=True,
            )

    def _restart(self) -> None:
        self._process.kill()
        _stop(self._process)
        if self._connection is None:
            self._channel.close()
        self._start()


def _with_absolute_paths(environment: Mapping[str, str]) -> dict[str, str]:
    names = ("AGENT_TUI_HOME", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GOOGLE_APPLICATION_CREDENTIALS")
    paths = {name: os.path.expanduser(environment[name]) for name in names if environment.get(name)}
    return {**environment, **{name: os.path.abspath(path) for name, path in paths.items()}}


def _stop(process: subprocess.Popen[bytes]) -> int:
    assert process.stdin
    process.stdin.close()
    try:
        return process.wait(EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()


def _ended(code: int) -> ModelError:
    from agent_tui.logs import log_path

    from .protocol import ModelError

    if code == CANNOT_START:
        return ModelError("request", f"litellm does not load. Reinstall agent-tui; details: {log_path()}")
    return ModelError("connection", f"The model process ended unexpectedly (exit code {code}).")
