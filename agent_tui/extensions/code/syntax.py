"""Tells the model of the syntax errors that its edit has brought in."""

from contextlib import suppress

from agent_tui_sandboxes.code_index.facts import Flaw
from agent_tui_sandboxes.code_index.index import CodeIndex
from agent_tui_sandboxes.code_index.sources import Source
from agent_tui_sandboxes.code_index.syntax import flaws, new_flaws
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.paging import around
from agent_tui_tools.changing import Rewrite

_MOST_SHOWN = 3  # later errors mostly follow from the first
_HEADING = "[The file was saved, but the parser now finds a syntax error in it:]"


def syntax_report(index: CodeIndex, rewrite: Rewrite) -> str:
    """Blocks. Empty too for a file that cannot be checked."""
    file = rewrite.file
    with suppress(SandboxError, OSError):
        new = Source.of(file.name, file.encode(rewrite.text))
        old = Source.of(file.name, file.encode(file.text)) if file.text else None
        if found := new_flaws(old, new, lambda source: index.parse(flaws, source)):
            return "\n".join([_HEADING, *(_row(file.name, new, flaw) for flaw in found[:_MOST_SHOWN])])
    return ""


def _row(name: str, source: Source, flaw: Flaw) -> str:
    line = "".join(source.lines()[flaw.line - 1 : flaw.line])
    return f"{name}:{flaw.line}: {flaw.message}\n  {around(line.strip())}".rstrip()
