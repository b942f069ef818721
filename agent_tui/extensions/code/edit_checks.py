"""Tells the model of the syntax errors that its edit has brought in."""

import asyncio
from contextlib import suppress

from agent_tui.core.tool_environment import Workbench
from agent_tui_sandboxes.code_index.facts import Flaw
from agent_tui_sandboxes.code_index.index import CodeIndex
from agent_tui_sandboxes.code_index.sources import Source
from agent_tui_sandboxes.code_index.syntax import flaws, new_flaws
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.pages import around
from agent_tui_tools.editing.file_change import Rewrite

from .data_files import new_error
from .linting import run_on

_MOST_SHOWN = 3  # later errors mostly follow from the first
_HEADING = "[The file was saved, but the parser now finds a syntax error in it:]"


async def syntax_report(index: CodeIndex, rewrite: Rewrite, bench: Workbench) -> str:
    """Empty too for a file that cannot be checked."""
    name = rewrite.file.name
    if error := await asyncio.to_thread(new_error, name, rewrite.file.text or "", rewrite.text):
        return f"{_HEADING}\n{name}: {around(error)}"
    with suppress(SandboxError, OSError):
        source, found = await asyncio.to_thread(_check, index, rewrite)
        if found and not (source.language == "bash" and await _bash_accepts(name, bench)):
            return "\n".join([_HEADING, *(_row(name, source, flaw) for flaw in found[:_MOST_SHOWN])])
    return ""


def _check(index: CodeIndex, rewrite: Rewrite) -> tuple[Source, list[Flaw]]:
    file = rewrite.file
    new = Source.of(file.name, file.encode(rewrite.text))
    old = Source.of(file.name, file.encode(file.text)) if file.text else None
    return new, new_flaws(old, new, lambda source: index.parse(flaws, source))


async def _bash_accepts(name: str, bench: Workbench) -> bool:
    """The grammar rejects about one real script in ten. With `-n`, bash runs none of what it reads."""
    return bench.capabilities.exec and (await run_on(name, "bash -O extglob -n {path}", bench))[0] == 0


def _row(name: str, source: Source, flaw: Flaw) -> str:
    line = "".join(source.lines()[flaw.line - 1 : flaw.line])
    return f"{name}:{flaw.line}: {flaw.message}\n  {around(line.strip())}".rstrip()
