"""`agent-tui mcp serve`: the agent as one tool, for other agents to call."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent
from pydantic import Field

from agent_tui import __version__
from agent_tui.batch.runner import Job, catch_signals, run_job
from agent_tui.config.loader import Config
from agent_tui.core.engine import Engine
from agent_tui.core.event_bus import Item
from agent_tui.core.event_text import call_label
from agent_tui.errors import UsageError
from agent_tui.telemetry import exporter
from agent_tui.wiring.launcher import Launcher
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.events import ToolStarted
from agent_tui_sessions.journal import Journal


class _OperatorsLauncher(Launcher):
    def config_for(self, overrides: dict[str, Any] | None = None, journal: Journal | None = None) -> Config:
        """Loads the config without the session's saved mode and rules, since the caller picks the session."""
        return super().config_for(overrides)


class Service:
    """An MCP server with one tool, `run_task`, which runs one task at a time."""

    def __init__(self, operators: Launcher) -> None:
        self._launcher = _OperatorsLauncher(
            operators.config, operators.workspace, operators.model, operators.sandbox_optional
        )
        self._one_at_a_time = asyncio.Lock()  # tasks share the working tree
        self._engine: Engine | None = None
        self._is_closed = False
        self.server = MCPServer("agent-tui", version=__version__, log_level="WARNING")
        self.server.tool()(self.run_task)

    async def close(self) -> None:
        """Interrupts the task under way, which leaves its session resumable."""
        self._is_closed = True
        if self._engine:
            self._engine.cancel()
        async with self._one_at_a_time:
            await self._launcher.close()

    async def run_task(
        self,
        prompt: Annotated[str, Field(description="The task, with all that the agent needs to know.")],
        context: Context,
        session: Annotated[str, Field(description="From an earlier result, to go on with it.")] = "",
    ) -> CallToolResult:
        """Have a coding agent read, change or run code in its repository, and return what it did."""
        try:
            async with self._one_at_a_time:
                result = await self._run(prompt, session, context)
        except (UsageError, SessionError, SandboxError) as error:
            return CallToolResult(content=[TextContent(text=str(error))], is_error=True)
        text = TextContent(text=json.dumps(result, ensure_ascii=False))
        return CallToolResult(
            content=[text], structured_content=result, is_error=result["status"] == "failed"
        )

    async def _run(self, prompt: str, session: str, context: Context) -> dict[str, Any]:
        if session and not (session.isalnum() and self._marker_file(session).exists()):
            raise UsageError("This tool has started no such session here. Leave `session` out for a new one.")
        engine = self._engine = await self._launcher.open(session or None)
        if self._is_closed:
            await engine.close()
            raise UsageError("The server is stopping.")
        working = asyncio.create_task(run_job(engine, Job(prompt), partial(_report, context)))
        try:
            self._marker_file(engine.id).touch(mode=0o600)
            return await asyncio.shield(working) | _waiting(engine)
        finally:
            engine.cancel()
            with anyio.CancelScope(shield=True):  # a cancelled call still leaves its session in order
                await asyncio.gather(working, return_exceptions=True)

    def _marker_file(self, session: str) -> Path:
        """The file that marks a session as started by this server. Callers may use no other session."""
        folder = self._launcher.folder / "served"
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder / session


async def _report(context: Context, items: AsyncIterator[Item]) -> None:
    count = 0
    async for item in items:
        if isinstance(item, ToolStarted):
            count += 1
            with suppress(Exception):  # progress that cannot be sent must not stop the task
                await context.report_progress(count, message=call_label(item))


def _waiting(engine: Engine) -> dict[str, str]:
    for request in engine.state.approvals.values():
        call = call_label(request)
        return {"waiting": f"Only the operator can approve `{call}`, with: agent-tui -r {engine.id}"}
    return {}


async def serve(launcher: Launcher) -> None:
    service = Service(launcher)
    stopping = asyncio.Event()
    caught = catch_signals(stopping.set)
    serving = asyncio.create_task(service.server.run_stdio_async())
    serving.add_done_callback(lambda _: stopping.set())
    await stopping.wait()
    await service.close()
    if caught:
        exporter.shutdown()
        os._exit(128 + caught[0])  # a normal exit would wait for the SDK's thread that reads standard input
    await serving
