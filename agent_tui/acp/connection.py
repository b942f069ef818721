"""The connection to the editor, from its first byte to the closing of every session."""

import asyncio
import os
import stat
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

from acp import Agent
from acp.core import AgentSideConnection

from agent_tui.batch.runner import catch_signals
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Model

from .agent import EditorAgent


async def serve_stdio(flags: Mapping[str, Any], model: Model) -> int:
    """Returns the exit code."""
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
    """Until the editor hangs up, or `stop` is set."""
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
