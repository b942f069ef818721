"""The tools that a small model's next reply should not use. Telling it so has little effect."""

from collections.abc import Sequence

from agent_tui.core.changes.report import NO_EFFECT
from agent_tui.core.outcome import changes_files
from agent_tui_sessions.events import Event, Note, ToolFinished, UserMessage

from .file_view import FILES

LONG_FILE = 60  # lines
MAX_SETBACKS = 6  # failed calls and writes that changed nothing, in one turn


def is_stuck(turn: Sequence[Event]) -> bool:
    """It is then left with its answer, as it would go on varying one wrong idea until a limit stops it."""
    results = [event for event in turn if isinstance(event, ToolFinished)]
    setbacks = [it for it in results if it.outcome != "ok" or (it.tool == "write_file" and not it.changes)]
    return len(setbacks) >= MAX_SETBACKS


def withheld_tools(events: Sequence[Event]) -> set[str]:
    """It manages `write_file` far better than `edit_file`."""
    withheld = _fruitless(events)
    return withheld if any(map(_shows_long_file, events)) else withheld | {"edit_file"}


def _fruitless(events: Sequence[Event]) -> set[str]:
    """Those that have only repeated a result, or changed nothing, since the last step that got somewhere."""
    tools: set[str] = set()
    known: set[tuple[str, str, str]] = set()
    for event in events:
        if isinstance(event, UserMessage) or (isinstance(event, ToolFinished) and changes_files(event)):
            tools, known = set(), set()
        elif isinstance(event, ToolFinished):
            # It will try one search after another that finds nothing.
            gist = event.tool, "" if event.tool == "grep" else event.title, event.text.partition("\n[")[0]
            is_in_vain = NO_EFFECT in event.text or (event.tool == "shell" and not event.ran)
            tools = tools | {event.tool} if is_in_vain or gist in known else set()
            known.add(gist)
    return tools


def _shows_long_file(event: Event) -> bool:
    if isinstance(event, Note) and event.topic == FILES:
        return any(file.count("\n") > LONG_FILE for file in event.text.split("</file>"))
    if isinstance(event, ToolFinished) and event.tool == "read_file":
        return bool(event.details.get("lines", 0) > LONG_FILE)
    return False
