"""The `Model` that sends requests to the model process, a separate process in which litellm runs.

The command line starts that process before anything else, so that litellm loads while the rest gets ready. So
this module imports only what `spawn` needs, and the rest later.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from agent_tui_sandboxes.network.certificates import with_absolute_paths

if TYPE_CHECKING:
    from pathlib import Path

    from .connection import Connection
    from .frames import SharingTerms
    from .protocol import EmbeddingRequest, ModelError, OnDelta, Reply, Request

CANNOT_START = 3  # the process's exit code when litellm does not load
EXIT_SECONDS = 0.5
READY_SECONDS = 30  # how long to wait for a warm process, before starting one of our own
_TELEMETRY = ("OTEL_", "LITELLM_OTEL", "TRACEPARENT", "TRACESTATE")


class ModelProcess:
    """A `Model` that uses a warm model process if there is one, and otherwise starts one."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = _worker_environment(environment)
        self._entered_keys: dict[str, str] = {}
        self._stored_keys: dict[str, str] = {}
        self._stored_version: object = ()  # of the keyring's index, when it was last read
        self._link = ProcessLink.shared(self._environment)
        self._former_links: list[ProcessLink] = []  # requests may still be under way on them
        self._may_try_another = True

    @classmethod
    def spawn(cls, environment: Mapping[str, str] | None = None) -> ModelProcess:
        """Starts or connects to a model process, without waiting. Requests wait until it is ready."""
        return cls(os.environ if environment is None else environment)

    @property
    def pid(self) -> int | None:
        return self._link.pid

    def set_key(self, variable: str, value: str) -> None:
        self._entered_keys[variable] = value

    async def complete(self, request: Request | EmbeddingRequest, on_delta: OnDelta) -> Reply:
        from .connection import ConnectionLost, NotServed
        from .frames import SharingTerms

        terms = SharingTerms(await self._keys(), request.api_base, is_private=bool(self._entered_keys))
        if self._link.is_lost:
            self._switch_to(ProcessLink.shared(self._environment) if self._link.is_shared else None)
        await self._close_idle_links()
        while True:
            link = self._link
            try:
                await link.connection.wait_until_ready(READY_SECONDS if link.was_running else None)
                reply = await link.connection.complete(request, terms, on_delta)
            except NotServed:
                if not link.is_shared or (link.is_closed and link is self._link):
                    raise _exit_error(await link.close()) from None
                if link is self._link:
                    self._switch_to(self._other_shared(terms))
            except ConnectionLost:
                raise _exit_error(await link.close()) from None
            else:
                self._may_try_another = False
                return reply

    async def close(self) -> None:
        for link in (self._link, *self._former_links):
            await link.close()

    def _switch_to(self, link: ProcessLink | None) -> None:
        self._former_links.append(self._link)
        self._link = link or ProcessLink.private(self._environment)

    def _other_shared(self, terms: SharingTerms) -> ProcessLink | None:
        """A second warm process, for when the usual one already serves other keys or another endpoint."""
        if terms.is_private or not self._may_try_another or not self._link.connection.has_refused:
            return None
        self._may_try_another = False
        return ProcessLink.shared(self._environment, terms)

    async def _close_idle_links(self) -> None:
        idle = [link for link in self._former_links if link.connection.is_idle]
        self._former_links = [link for link in self._former_links if link not in idle]
        for link in idle:
            await link.close()

    async def _keys(self) -> dict[str, str]:
        """The API keys to use: those entered in this run, then the environment's, then stored ones."""
        import asyncio

        from .keys import index_version, stored_keys

        if (version := index_version()) != self._stored_version:
            self._stored_keys = await asyncio.to_thread(stored_keys)
            self._stored_version = version
        unset = [name for name in self._stored_keys if not self._environment.get(name, "").strip()]
        return {name: self._stored_keys[name] for name in unset} | self._entered_keys


class ProcessLink:
    """A socket to one model process. A shared process outlives this run, and a private one does not."""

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
    def private(cls, environment: Mapping[str, str]) -> ProcessLink:
        return cls(*_start(environment, None), is_shared=False)

    @classmethod
    def shared(cls, environment: Mapping[str, str], *terms: object) -> ProcessLink:
        """Connects to a warm process, or starts one. It is private if sharing is off or unsafe."""
        from . import warm

        folder = None if warm.why_off(environment) else warm.private_folder()
        if folder is None:
            return cls.private(environment)
        address = folder / f"{warm.identity(environment, *terms)}.sock"
        channel = socket.socket(socket.AF_UNIX)
        channel.setblocking(False)
        with suppress(OSError):
            channel.connect(str(address))
            if warm.is_trusted(channel):
                return cls(channel, None, is_shared=True)
        channel.close()
        channel, process = _start(warm.essential(environment), address)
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
        """The process id. For a process that was already running, None until it has reported ready."""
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


def _worker_environment(given: Mapping[str, str]) -> dict[str, str]:
    """The model process's environment: it runs in another folder, and with litellm's telemetry off."""
    environment = {name: value for name, value in given.items() if not name.startswith(_TELEMETRY)}
    environment = with_absolute_paths(environment)
    names = ("AGENT_TUI_HOME", "GOOGLE_APPLICATION_CREDENTIALS")
    paths = {name: os.path.expanduser(environment[name]) for name in names if environment.get(name)}
    return {**environment, **{name: os.path.abspath(path) for name, path in paths.items()}}


def _exit_error(code: int | None) -> ModelError:
    from agent_tui.util.logs import log_path

    from .protocol import ModelError

    if code == CANNOT_START:
        return ModelError("request", f"litellm does not load. Reinstall agent-tui; details: {log_path()}")
    detail = "" if code is None else f" (exit code {code})"
    return ModelError("connection", f"The model process ended unexpectedly{detail}.")
