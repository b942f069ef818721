"""Runs the project's linter on a file that was just edited."""

import asyncio
import os
import re
from collections.abc import Mapping

from agent_tui.core.tool_environment import Workbench
from agent_tui.util.text import clip, plain
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.globs import compile_glob
from agent_tui_sandboxes.protocol import Command
from agent_tui_sandboxes.shell.saved_output import output_text
from agent_tui_sandboxes.util import clock

SECONDS = 20.0
MAX_CHARACTERS = 3000
_MAX_BYTES = 1_000_000
_PLACEHOLDER = re.compile(r"""(["']?)\{path\}\1""")
# These linters stop at a cache that they cannot write.
_VARIABLES = {"RUFF_NO_CACHE": "true", "MYPY_CACHE_DIR": os.devnull, "NO_COLOR": "1", "TERM": "dumb"}


async def lint(setting: str | Mapping[str, str] | None, name: str, bench: Workbench) -> str:
    """What the commands for this file have to say, or nothing."""
    # A linter can load code from the workspace, so it does not run unasked for lack of a sandbox.
    if not setting or not bench.capabilities.exec or bench.sandbox.kind == "none":
        return ""
    reports = []
    try:
        for pattern, command in ({"*": setting} if isinstance(setting, str) else setting).items():
            if compile_glob(pattern).fullmatch(name):
                await bench.recorder.seal()  # what the user saves while it runs is not the edit's
                reports.append(_report(command, *await run_on(name, command, bench)))
    except SandboxError as error:
        reports.append(f"[The linter could not be run: {error}]")
    return "\n".join(filter(None, reports))


async def run_on(name: str, template: str, bench: Workbench) -> tuple[int | None, str]:
    """Runs a command where it cannot write. Gives its exit code (None if it was stopped) and output."""
    output = bytearray()

    def keep(data: bytes) -> None:
        output.extend(data[: _MAX_BYTES - len(output)])

    # In a variable, no file name can be taken for shell syntax, and after `./` none for an option.
    variables = _VARIABLES | {"LINT_PATH": f"./{name}" if name[0] in "-@+" else name}
    command = Command(_PLACEHOLDER.sub('"$LINT_PATH"', template), bench.workspace.root, True, variables)
    process = await bench.sandbox.spawn(command, keep)
    ending = asyncio.ensure_future(process.wait())
    try:
        await clock.wait([ending], SECONDS)
        code = ending.result().code if ending.done() else None
    finally:
        if not ending.done():
            await asyncio.shield(asyncio.gather(process.kill(), ending, return_exceptions=True))
    # Redacted before it is cut, as half of a key would no longer be recognised.
    return code, clip(plain(output_text(bytes(output), bench.redactor.redact)).strip(), MAX_CHARACTERS)


def _report(template: str, code: int | None, text: str) -> str:
    if code == 0 and not text:
        return ""
    status = f"was stopped after {SECONDS:g} s" if code is None else f"exited with {code}"
    return f"[The linter `{template}` {status}.]\n{text}".rstrip()
