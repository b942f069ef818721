"""The two ways to a server: a child process, or streamable HTTP."""

import asyncio
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from agent_tui.config.settings import McpServer
from agent_tui_sandboxes.network.certificates import tls_context

from . import oauth

_LOGGED_LINES = 500
_LINE_BYTES = 4000
_LAST_WORDS = 3
_log = logging.getLogger(__name__)


@asynccontextmanager
async def over_stdio(
    name: str, entry: McpServer, environment: dict[str, str], on_exit: Callable[[str], None]
) -> AsyncIterator[Any]:
    """`on_exit` gets the last lines of the server's standard error."""
    lifeline = str(Path(__file__).with_name("supervisor.py"))
    arguments = ["-IS", lifeline, str(os.getpid()), os.path.expanduser(entry.command or ""), *entry.args]
    parameters = StdioServerParameters(command=sys.executable, args=arguments, env=environment, cwd=entry.cwd)
    reading, writing = os.pipe()
    loop = asyncio.get_running_loop()

    def ended(words: str) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(on_exit, words)

    threading.Thread(target=_log_errors, args=(name, reading, ended), daemon=True).start()
    with open(writing, "w") as errors:
        async with stdio_client(parameters, errors) as streams:
            errors.close()  # now the pipe ends when the server does
            yield streams


def _log_errors(name: str, descriptor: int, ended: Callable[[str], None]) -> None:
    last: deque[str] = deque(maxlen=_LAST_WORDS)
    with open(descriptor, "rb") as stream:
        for number, line in enumerate(iter(partial(stream.readline, _LINE_BYTES), b"")):
            last.append(line.decode(errors="replace").strip())
            if number < _LOGGED_LINES:
                _log.warning("%s: %r", name, last[-1])
            elif number == _LOGGED_LINES:
                _log.warning("%s: the rest of its standard error is left out", name)
    ended(" ".join(last).strip())


@asynccontextmanager
async def over_http(entry: McpServer, on_refusal: Callable[[], None]) -> AsyncIterator[Any]:
    """`on_refusal` is called when the server wants a login that we do not have."""
    url = entry.url or ""
    has_own_token = any(name.lower() == "authorization" for name in entry.headers)
    auth = None if has_own_token else await oauth.stored_login(url)

    async def notice_refusal(response: httpx2.Response) -> None:
        if response.status_code == httpx2.codes.UNAUTHORIZED and auth is None:
            on_refusal()

    client = httpx2.AsyncClient(
        verify=await asyncio.to_thread(tls_context),
        headers=entry.headers,
        auth=auth,
        timeout=httpx2.Timeout(entry.start_timeout, read=None),
        event_hooks={"response": [notice_refusal]},
    )
    async with client, streamable_http_client(url, http_client=client) as streams:
        yield streams
