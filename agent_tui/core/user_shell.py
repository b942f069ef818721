"""The user's own `!command`. It runs on the host, and the model is shown what it printed."""

import asyncio
import tempfile
from collections.abc import Callable
from pathlib import Path

from agent_tui.util.text import clip
from agent_tui_sandboxes.protocol import Command
from agent_tui_sandboxes.shell.saved_output import SavedOutput, Spool

from .tool_environment import ToolEnvironment

KEPT_CHARACTERS = 16_000
_NO_PAGER = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}


async def run_user_command(tool_env: ToolEnvironment, command: str, on_output: Callable[[str], None]) -> str:
    """Runs the command, and returns the start and end of its output, with its exit code."""
    await asyncio.to_thread(tool_env.secrets.refresh)
    with tempfile.TemporaryDirectory(prefix="agent-tui-") as folder:
        spool = Spool(Path(folder), tool_env.redactor.redact, on_output)
        try:
            code = await _run(tool_env, command, spool.feed)
        finally:
            await spool.close()
        text = await asyncio.to_thread(
            lambda: tool_env.redactor.redact(SavedOutput.load(Path(folder), 0).text())
        )
    return f"{clip(text, KEPT_CHARACTERS).rstrip()}\n[exit code {code}]".lstrip("\n")


async def _run(tool_env: ToolEnvironment, command: str, take: Callable[[bytes], None]) -> int:
    process = await tool_env.host.spawn(
        Command(command, tool_env.workspace.start, variables=_NO_PAGER, by_user=True), take
    )
    try:
        return (await process.wait()).code
    except BaseException:
        await process.kill()
        raise
