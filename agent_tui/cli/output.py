"""Output helpers for the commands: messages on standard error, JSON, and tables. Rich is imported late."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from agent_tui.util.text import plain

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

STATUS_STYLES = {"done": "green", "running": "cyan", "failed": "red", "check_failed": "red"}
_PIPE_WIDTH = 200


def say(text: str) -> None:
    """Prints on standard error, which leaves standard output to what a script reads."""
    print(plain(text), file=sys.stderr, flush=True)


def open_console() -> "Console":
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, _PIPE_WIDTH)
    return console


def print_indented(console: "Console", text: "Text", columns: int) -> None:
    for line in text.wrap(console, max(console.width - columns, 20)):
        line.rstrip()
        line.pad_left(columns if line else 0)
        console.print(line, soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_rows(names: Sequence[str], body: Iterable[Sequence[tuple[str, str]]]) -> None:
    """Prints a table whose cells are (text, style). Rich's own takes seconds over thousands of rows."""
    from rich.text import Text

    console = open_console()
    rows = [[(name, "dim") for name in names], *body]
    widths = [max(len(row[column][0]) for row in rows) for column in range(len(names) - 1)]
    for row in rows:
        cells = [(row[column][0].ljust(width + 2), row[column][1]) for column, width in enumerate(widths)]
        console.print(Text.assemble(*cells, row[-1]), no_wrap=True, overflow="ellipsis")


def age(at: float) -> str:
    minutes = int(time.time() - at) // 60
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    if minutes < 24 * 60:
        return f"{minutes // 60} h ago"
    return time.strftime("%Y-%m-%d", time.localtime(at))
