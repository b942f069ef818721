"""Lets commands that only read go ahead while a large project's first checkpoint is being taken."""

import asyncio
import time

from agent_tui.config.loader import Config

from ..tool_environment import ToolEnvironment

# From the session's opening. A smaller project's checkpoint is over before a second sandbox would be ready.
SLOW_SECONDS = 1.0
LARGE_FILES = 15_000  # from about here, the checkpoint takes longer than that


def reads_first(tool_env: ToolEnvironment, config: Config) -> bool:
    """Whether the sandbox for early reads will be needed before the writable one, and so should start first.

    In the terminal interface, the checkpoint is usually over before the user has typed a message.
    """
    is_quick = tool_env.start_early is not None and not tool_env.starts_slowly
    may_write = config.settings.mode not in ("plan", "review") and bool(tool_env.capabilities.write)
    return config.batch and may_write and is_quick and _is_large(tool_env)


async def may_run_early(command: str, tool_env: ToolEnvironment) -> bool:
    """Whether to run the command in a read-only sandbox, rather than wait for the first checkpoint.

    It starts that sandbox, and says yes only if that is ready first.
    """
    checkpoints = tool_env.checkpoints
    if checkpoints.has_begun or tool_env.start_early is None:
        return False
    waits: list[asyncio.Future[None]] = [asyncio.create_task(checkpoints.in_thread(lambda: None))]
    try:
        if not _is_large(tool_env):
            await asyncio.wait(waits, timeout=checkpoints.opened + SLOW_SECONDS - time.monotonic())
        if waits[0].done() or not _only_reads(command):
            return False
        waits.append(asyncio.ensure_future(tool_env.start_early()))
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        return not waits[0].done() and waits[1].exception() is None
    finally:
        for task in waits:
            task.cancel()  # only the wait: a start goes on
        await asyncio.gather(*waits, return_exceptions=True)


def _is_large(tool_env: ToolEnvironment) -> bool:
    return tool_env.secrets.most_files >= LARGE_FILES


def _only_reads(command: str) -> bool:
    from agent_tui_sandboxes.rules.commands.written_files import only_reads  # loads tree-sitter

    return only_reads(command)
