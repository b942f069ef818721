"""The gateway's proxy on the host's loopback, for a program of ours that runs outside the sandbox."""

import asyncio
import base64
import secrets
from contextlib import closing, suppress

from . import proxy
from .dialer import Dialer
from .streams import Socket, Tasks


class Listener:
    """It has a password, as every user of this machine can reach loopback."""

    user = "agent-tui"

    def __init__(self, dialer: Dialer) -> None:
        self.password = secrets.token_hex(16)
        self._dialer = dialer
        self._tasks = Tasks()
        self._server: asyncio.Server | None = None

    async def start(self) -> str:
        """Returns its address."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        if self._server:
            self._server.close()
        await self._tasks.cancel()
        await self._dialer.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.start(self._serve(Socket(reader, writer)))

    async def _serve(self, client: Socket) -> None:
        credentials = b"Basic " + base64.b64encode(f"{self.user}:{self.password}".encode())
        with closing(client), suppress(OSError):
            await proxy.serve(client, self._dialer, credentials)
