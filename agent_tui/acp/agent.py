"""Serves the Agent Client Protocol on standard input and output, and implements its methods."""

import asyncio
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, schema
from acp.core import AgentSideConnection

from agent_tui import __version__
from agent_tui.batch.runner import catch_signals
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Model, OnDelta, Reply, Request
from agent_tui.wiring.launcher import launcher_in, untrusted_warning
from agent_tui.wiring.stores import chosen_store
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.store import SessionInfo

from .prompts import Block
from .session import NOT_FOUND, Session, as_protocol_errors

Server = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer
_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    mcp_capabilities=schema.McpCapabilities(http=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
        additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
    ),
)


def settings_of_servers(servers: Sequence[Server]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The editor's MCP servers as our settings, and a notice for each that is not supported."""
    settings: dict[str, dict[str, Any]] = {}
    notices = []
    for server in servers:
        name = server.name
        if isinstance(server, schema.McpServerStdio):
            variables = {variable.name: variable.value for variable in server.env}
            settings[name] = {"command": server.command, "args": server.args, "env": variables}
        elif isinstance(server, schema.HttpMcpServer):
            settings[name] = {"url": server.url, "headers": {it.name: it.value for it in server.headers}}
        else:
            notices.append(f"The MCP server {name} is left out: it must use stdio or streamable HTTP.")
    return settings, notices


class _SharedModel:
    """Wraps the model that all sessions share, so that a session's end does not close it."""

    def __init__(self, model: Model) -> None:
        self._model = model

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        return await self._model.complete(request, on_delta)

    async def close(self) -> None:
        pass


class EditorAgent:
    """The protocol's methods. The SDK calls them by name, with the request's fields as keywords."""

    _editor: Client

    def __init__(self, flags: Mapping[str, Any], model: Model) -> None:
        self._flags = flags
        self._model = _SharedModel(model)
        self._sessions: dict[str, Session] = {}

    def on_connect(self, editor: Client) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            auth_methods=[],
            agent_info=schema.Implementation(name="agent-tui", version=__version__),
        )

    async def new_session(self, **request: Any) -> schema.NewSessionResponse:
        session = await self._open(None, **request)
        return schema.NewSessionResponse(session_id=session.id, modes=session.modes())

    async def load_session(self, **request: Any) -> schema.LoadSessionResponse:
        session = await self._open(**request)
        await session.replay()
        return schema.LoadSessionResponse(modes=session.modes())

    async def resume_session(self, **request: Any) -> schema.ResumeSessionResponse:
        return schema.ResumeSessionResponse(modes=(await self._open(**request)).modes())

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with as_protocol_errors(), closing(chosen_store()) as store:
            root = cwd and str(Workspace.around(_absolute(cwd)).root)
            found = [info for info in store.sessions() if not root or info.workspace == root]
        return schema.ListSessionsResponse(sessions=[_listed(info, cwd) for info in found])

    async def close_session(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.pop(session_id, None):
            with as_protocol_errors():
                await session.close()

    async def prompt(self, session_id: str, prompt: Sequence[Block], **_: Any) -> schema.PromptResponse:
        with as_protocol_errors():
            return schema.PromptResponse(stop_reason=await self._find(session_id).prompt(prompt))

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with as_protocol_errors():
            self._find(session_id).set_mode(mode_id)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def close(self) -> None:
        closings = [self.close_session(session_id) for session_id in self._sessions]
        await asyncio.gather(*closings, return_exceptions=True)

    async def _open(
        self,
        session_id: str | None,
        cwd: str,
        mcp_servers: Sequence[Server] | None = None,
        additional_directories: Sequence[str] | None = None,
        **_: Any,
    ) -> Session:
        if session_id:
            await self.close_session(session_id)
        with as_protocol_errors():
            servers, notices = settings_of_servers(mcp_servers or ())
            flags = {**self._flags, "mcp_servers": servers}
            launcher = launcher_in(_absolute(cwd), flags, self._model, sandbox_optional=True)
            try:
                added = [str(_absolute(folder)) for folder in additional_directories or ()]
                more = {"add_dir": [*launcher.settings.add_dir, *added]} if added else {}
                engine = await launcher.open(session_id, **more)
            except BaseException:
                await launcher.close()
                raise
        if warning := untrusted_warning(launcher):
            notices.append(warning)
        session = self._sessions[engine.id] = Session(launcher, engine, self._editor, notices)
        return session

    def _find(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            raise RequestError(NOT_FOUND, f"Session {session_id} is not open. Load it, or start a new one.")
        return self._sessions[session_id]


def _absolute(folder: str) -> Path:
    if not Path(folder).is_absolute():
        raise UsageError(f"{folder!r} is not an absolute path. Give the whole path of the folder.")
    return Path(folder)


def _listed(info: SessionInfo, cwd: str | None) -> schema.SessionInfo:
    updated = datetime.fromtimestamp(info.updated, UTC).isoformat()
    return schema.SessionInfo(
        session_id=info.id, cwd=cwd or info.workspace, title=info.title, updated_at=updated
    )


async def serve_stdio(flags: Mapping[str, Any], model: Model) -> int:
    """Serves the editor that started this process. Returns the exit code."""
    stop = asyncio.Event()
    caught = catch_signals(stop.set)
    try:
        await serve(EditorAgent(flags, model), *await _take_stdio(), stop)
    finally:
        await model.close()
    return 128 + caught[0] if caught else 0


async def serve(
    agent: EditorAgent, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, stop: asyncio.Event
) -> None:
    """Serves until the editor disconnects or `stop` is set, then closes every session."""
    connection = AgentSideConnection(cast(Agent, agent), writer, reader, listening=False)
    waits = [asyncio.create_task(connection.listen()), asyncio.create_task(stop.wait())]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in waits:
            task.cancel()
        await asyncio.gather(*waits, return_exceptions=True)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(agent.close)  # any session that was still being opened
            stack.push_async_callback(_hang_up, connection)
            # Before the connection, whose closing cancels prompts and would drop what waits for approval.
            await agent.close()


async def _hang_up(connection: AgentSideConnection) -> None:
    with suppress(ConnectionError):
        await connection.close()


async def _take_stdio() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Moves the protocol to private descriptors, where no `print` or child process can disturb it."""
    modes = [os.fstat(descriptor).st_mode for descriptor in (0, 1)]
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        raise UsageError("`agent-tui acp` talks to an editor over pipes. Add it to your editor as an agent.")
    source, sink = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)

    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), source)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), sink
    )
    return reader, asyncio.StreamWriter(transport, protocol, None, loop)
