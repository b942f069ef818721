"""One server's life: starting in the background, serving, failing, and starting again."""

import asyncio
import logging
import shlex
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from agent_tui.config.loader import Config
from agent_tui.config.settings import McpServer
from agent_tui.errors import UsageError
from agent_tui.util.text import one_line
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.util import clock
from agent_tui_sandboxes.workspace import Workspace

from . import launch

if TYPE_CHECKING:
    from mcp import types

    from .connection import Connection

T = TypeVar("T")
MOST_RESTARTS = 3
MOST_STRAY_LINES = 1000
_LAST_WORDS_SECONDS = 0.5
_RELIST_SECONDS = 0.2  # a server may announce changes without end


class ServerError(UsageError):
    """Names the server, and what went wrong."""


class Server:
    def __init__(
        self, name: str, config: Config, workspace: Workspace, redactor: Redactor, warn: Callable[[str], None]
    ) -> None:
        self.name = name
        self.entry = config.settings.mcp_servers[name]
        self.state: Literal["idle", "starting", "ready", "failed"] = "idle"
        self.problem = ""
        self.tools: list[types.Tool] = []  # as last heard of; they outlast a failure
        self.has_resources = False
        self.listeners: list[Callable[[Server], None]] = []  # told when the state or the tools change
        self._config = config
        self._workspace = workspace
        self._redactor = redactor
        self._warn = warn
        self._link: Connection | None = None
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._news = asyncio.Event()  # the tools have changed, or it is time to end
        self._restarts_left = 0  # one that never came up is not tried again unasked
        self._stray_lines = 0

    @property
    def status(self) -> str:
        return f"failed: {self.problem}" if self.state == "failed" else self.state

    def start(self) -> None:
        if self.state in ("idle", "failed"):
            self.state = "starting"
            self._settled.clear()
            self._stray_lines = 0
            self._task = asyncio.create_task(self._run(self._task))

    def restart(self) -> None:
        self._stop()
        self.start()

    async def settled(self) -> None:
        """Waits while it is starting, which `start_timeout` limits."""
        while self.state == "starting":
            await self._settled.wait()

    async def close(self) -> None:
        self._stop()
        if self._task:
            await asyncio.wait([self._task])

    async def use(self, work: "Callable[[Connection], Awaitable[T]]") -> T:
        """Starts it again if it has died since it was last used. Raises ServerError."""
        if self.state == "failed" and self._restarts_left:
            self._restarts_left -= 1
            self.start()
        await self.settled()
        if self.state != "ready" or self._link is None:
            raise ServerError(self.unavailable())
        from .connection import is_lost, reason_of

        try:
            async with clock.timeout(self.entry.call_timeout):
                return await work(self._link)
        except TimeoutError:
            reason = f"no answer within {self.entry.call_timeout:g} s (`call_timeout`)"
        except Exception as error:  # whatever the server sent, and however the SDK takes it
            reason = self._worded(reason_of(error))
            if self.entry.url and is_lost(error):
                self._fail(reason)  # the next use connects anew
        raise ServerError(f"The MCP server {self.name} failed: {reason}.")

    def unavailable(self) -> str:
        return f"The MCP server {self.name} is not available: {self.status.removeprefix('failed: ')}."

    async def _run(self, earlier: "asyncio.Task[None] | None") -> None:
        if earlier:
            await asyncio.wait([earlier])
        try:
            await launch.load_sdk("connection")
            entry = await asyncio.to_thread(launch.resolve, self.entry, self._config, self._workspace)
        except (UsageError, OSError) as error:
            self._fail(str(error))
            return
        for secret in launch.secrets_of(entry):
            self._redactor.add(secret)
        await self._connect(entry)

    async def _connect(self, entry: McpServer) -> None:
        from .connection import connect, reason_of

        task = asyncio.current_task()

        def fail(reason: str) -> None:
            if task is self._task:  # the end of an earlier run is no news
                self._fail(reason)

        slow = f"it did not start within {entry.start_timeout:g} s (`start_timeout`)"
        deadline = clock.Timer(entry.start_timeout, lambda: fail(slow))
        try:
            async with connect(self._transport(entry, fail), self._count_noise, self._news.set) as link:
                await self._list(link)
                deadline.cancel()
                await self._serve(link)
        except Exception as error:
            logging.getLogger(__name__).warning("The MCP server %s failed", self.name, exc_info=error)
            if entry.command and self.state == "starting":
                await asyncio.sleep(_LAST_WORDS_SECONDS)  # its own say more than "connection closed"
            fail(reason_of(error))
        finally:
            deadline.cancel()

    def _transport(self, entry: McpServer, fail: Callable[[str], None]) -> Any:
        from .connection import over_http, over_stdio

        if entry.url:
            return over_http(entry, lambda: fail(launch.NEEDS_LOGIN))
        variables = launch.environment(entry, self._workspace)
        return over_stdio(self.name, entry, variables, lambda words: fail(f"it exited. {words}"))

    async def _list(self, link: "Connection") -> None:
        self._news.clear()
        self.tools = await link.tools()
        self.has_resources = link.offers.resources is not None

    async def _serve(self, link: "Connection") -> None:
        if not self._restarts_left and not self.problem:
            self._restarts_left = MOST_RESTARTS
        self._link = link
        self._change("ready")
        while await self._news.wait() and self._link is link:
            async with clock.timeout(self.entry.start_timeout):
                await self._list(link)
            if self._link is not link:
                return
            self._change("ready")
            await asyncio.sleep(_RELIST_SECONDS)

    def _count_noise(self) -> None:
        self._stray_lines += 1
        if self._stray_lines == 1:
            self._warn(f"The MCP server {self.name} sends output that is not MCP. It is ignored.")
        elif self._stray_lines == MOST_STRAY_LINES:
            self._fail(f"it was stopped after {MOST_STRAY_LINES:,} lines that are not MCP")

    def _fail(self, reason: str) -> None:
        if self.state in ("starting", "ready"):
            self.problem = self._worded(reason)
            self._end("failed")
            self._warn(self.unavailable())

    def _worded(self, reason: str) -> str:
        if reason == launch.NEEDS_LOGIN:
            return f"{reason}. Run `agent-tui mcp login {shlex.quote(self.name)}`, or check its `headers`"
        return one_line(self._redactor.redact(reason), 500).rstrip(". ")

    def _stop(self) -> None:
        self._restarts_left = 0
        self.problem = ""
        self._end("idle")

    def _end(self, state: Literal["idle", "failed"]) -> None:
        if self.state == "starting" and self._task:
            self._task.cancel()
        self._link = None
        self._news.set()
        self._change(state)

    def _change(self, state: Literal["idle", "ready", "failed"]) -> None:
        self.state = state
        for listener in self.listeners:
            listener(self)
        self._settled.set()
