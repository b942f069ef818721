"""The user's own `!command`. It runs on the host, and the model is shown what it printed."""

import codecs
from collections.abc import Callable

from agent_tui.text import clip
from agent_tui_sandboxes.protocol import Command

from .workbench import Workbench

KEPT_CHARACTERS = 16_000
_NO_PAGER = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}


async def run_user_command(bench: Workbench, command: str, on_output: Callable[[str], None]) -> str:
    """The end of the command's output, and its exit code."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    kept = ""

    def take(data: bytes) -> None:
        nonlocal kept
        text = decoder.decode(data)
        kept = (kept + text)[-4 * KEPT_CHARACTERS :]
        on_output(text)

    process = await bench.host.spawn(Command(command, bench.workspace.start, variables=_NO_PAGER), take)
    try:
        code = (await process.wait()).code
    except BaseException:
        await process.kill()
        raise
    output = clip(bench.redactor.redact(kept), KEPT_CHARACTERS).rstrip()
    return f"{output}\n[exit code {code}]".lstrip("\n")
