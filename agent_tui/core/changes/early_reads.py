"""Lets commands that only read go ahead while a large project's first checkpoint is being taken."""

import asyncio
import time

from agent_tui_tools.builtin.shell import RunShell

from ..extension import PreparedCall
from ..tool_environment import ToolEnvironment

# From the session's opening. A smaller project's checkpoint is over before a second sandbox would be ready.
SLOW_SECONDS = 1.0


async def may_run_early(call: PreparedCall, tool_env: ToolEnvironment) -> bool:
    """Whether to run the call in the read-only sandbox, rather than wait for the first checkpoint.

    It starts that sandbox, and says yes only if that is ready first.
    """
    checkpoints, tool = tool_env.checkpoints, call.tool
    if checkpoints.has_begun or not tool_env.starts_read_only_quickly:
        return False
    if not (isinstance(tool, RunShell) and tool.is_foreground):
        return False
    waits = [asyncio.create_task(checkpoints.in_thread(lambda: None))]
    try:
        await asyncio.wait(waits, timeout=checkpoints.opened + SLOW_SECONDS - time.monotonic())
        if waits[0].done() or not _only_reads(tool.command):
            return False
        waits.append(asyncio.create_task(tool_env.sandbox.start(read_only=True)))
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        return not waits[0].done() and waits[1].exception() is None
    finally:
        for task in waits:
            task.cancel()  # only the wait: a start goes on
        await asyncio.gather(*waits, return_exceptions=True)


def _only_reads(command: str) -> bool:
    from agent_tui_sandboxes.rules.commands.written_files import only_reads  # loads tree-sitter

    return only_reads(command)
