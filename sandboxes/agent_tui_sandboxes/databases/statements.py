"""A SQL statement, and the formatting of its rows."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..files.pages import PAGE_CHARACTERS, clip_line
from ..util.encoding import printable

CELL_CHARACTERS = 2000
ONE_STATEMENT = "Give exactly one statement a call. Nothing was run."
READ_ONLY = "A call only reads, unless it sets write=true on a database where the user has granted writing."
_BLOB_BYTES = 32


@dataclass(frozen=True)
class Statement:
    """A SQL statement with its parameters and limits."""

    text: str
    parameters: Sequence[str | int | float | bool | None] = ()
    write: bool = False
    limit: int = 100  # rows
    seconds: float = 30


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], limit: int) -> str:
    """Formats rows as JSON arrays, which keep NULL, numbers and text apart. Reads at most one extra row."""
    lines = [_line(columns)]
    remaining = PAGE_CHARACTERS - len(lines[0])
    for row in rows:
        line = _line(row)
        remaining -= len(line) + 1
        shown = len(lines) - 1
        if shown == limit or (shown and remaining < 0):
            reached = "limit" if shown == limit else f"limit of {PAGE_CHARACTERS:,} characters"
            return "\n".join(
                [*lines, f"[Stopped at the {reached}, after {rows_text(shown)}. There are more.]"]
            )
        lines.append(line)
    return "\n".join([*lines, f"[{rows_text(len(lines) - 1)}]"])


def rows_text(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"


def _line(values: Sequence[object]) -> str:
    return clip_line(
        json.dumps([_cell(value) for value in values], ensure_ascii=False), width=PAGE_CHARACTERS
    )


def _cell(value: object) -> object:
    if isinstance(value, bytes):
        more = f"… ({len(value):,} bytes)" if len(value) > _BLOB_BYTES else ""
        return f"x'{value[:_BLOB_BYTES].hex()}'{more}"
    if isinstance(value, str):
        shown = clip_line(value, width=CELL_CHARACTERS)
        return printable(shown if shown == value else f"{shown} ({len(value):,} characters)")
    return value
