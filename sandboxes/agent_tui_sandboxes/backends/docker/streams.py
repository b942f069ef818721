"""Streams to and from a container, on the event loop."""

import asyncio
import secrets
import socket
from typing import Any

from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.shell.runner.pipes import CHUNK, InputPipe, OutputPipe

from ..isolation.paths import PIPES
from .engine import Engine, engine_errors

_HEADER_BYTES = 8
Stream = tuple[asyncio.StreamReader, asyncio.Transport]


class _DockerStreamProtocol(asyncio.StreamReaderProtocol):
    """The engine sends output in frames, each after a header that ends with its length."""

    _header = b""
    _left = 0

    def data_received(self, data: bytes) -> None:
        position = 0
        while position < len(data):
            wanted = self._left or _HEADER_BYTES - len(self._header)
            piece = data[position : position + wanted]
            position += len(piece)
            if self._left:
                self._left -= len(piece)
                super().data_received(piece)
            elif len(piece) < wanted:
                self._header += piece
            else:
                self._left = int.from_bytes((self._header + piece)[4:], "big")
                self._header = b""


def take_socket(attached: Any) -> socket.socket:
    """Takes a connection over from the SDK, so that closing ours really closes it."""
    taken: socket.socket = attached._sock.dup()
    response = attached._response
    response.close()
    attached.close()
    return taken


async def open_stream(connection: socket.socket) -> Stream:
    reader = asyncio.StreamReader(CHUNK)
    transport, _ = await asyncio.get_running_loop().create_connection(
        lambda: _DockerStreamProtocol(reader), sock=connection
    )
    return reader, transport


class ExecPipes:
    """For an engine in a virtual machine: each pipe lies in the container, with a `cat` that carries it.

    An exec takes tens of milliseconds, so the next command's is started ahead.
    """

    def __init__(self, engine: Engine, container: str) -> None:
        self._engine = engine
        self._container = container
        self._spare: asyncio.Task[OutputPipe] | None = None

    async def outlet(self) -> OutputPipe:
        ready = self._spare or self._new_outlet()
        self._spare = asyncio.create_task(self._new_outlet())
        outlet = await ready
        if not outlet.reader.at_eof():
            return outlet
        outlet.close()  # a command has ended its `cat`
        return await self._new_outlet()

    async def inlet(self) -> InputPipe:
        path, (_, transport) = await self._carry('cat >"$1"')
        return InputPipe(path, transport, transport.close)

    async def close(self) -> None:
        spare, self._spare = self._spare, None
        for outlet in await asyncio.gather(spare, return_exceptions=True) if spare else ():
            if isinstance(outlet, OutputPipe):
                outlet.close()

    async def _new_outlet(self) -> OutputPipe:
        path, (reader, transport) = await self._carry('cat "$1"')
        return OutputPipe(path, reader, transport.close)

    async def _carry(self, copy: str) -> tuple[str, Stream]:
        path = str(PIPES / secrets.token_hex(8))
        # It waits for our first line, or the SDK's buffer might swallow its answer.
        script = f'read -r _ && mkfifo "$1" && echo && {copy}; rm -f "$1"'
        connection = await asyncio.to_thread(self._execute, ["/bin/sh", "-c", script, "sh", path])
        reader, transport = await open_stream(connection)
        transport.write(b"\n")
        if (said := await reader.readline()) != b"\n":
            transport.close()
            problem = said.decode(errors="replace").strip() or "the container has stopped"
            raise SandboxUnavailable(f"No pipe could be opened in the sandbox: {problem}")
        return path, (reader, transport)

    def _execute(self, arguments: list[str]) -> socket.socket:
        with engine_errors("start a command"):
            created = self._engine.api.exec_create(self._container, arguments, stdin=True)
            return take_socket(self._engine.api.exec_start(created["Id"], socket=True))
