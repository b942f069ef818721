"""Draws unified diffs: line numbers, syntax colours, changed words and hidden characters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile

from rich.style import Style
from rich.text import Text

from agent_tui.util.text import visible

from .highlight import highlight_line, language_of
from .lines import fill, fold, indent
from .themes import Palette

_WORD = re.compile(r"\w+|.")
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


@dataclass(slots=True)
class Row:
    """One line of a parsed diff."""

    kind: str  # "+", "-" or " " for a line of a file; else "file", "hunk" or "note"
    text: str
    path: str = ""
    number: int = 0
    changed: tuple[int, int] | None = None  # the part that differs from the line's counterpart


def parse_diff(diff: str) -> list[Row]:
    """Parses a unified diff. A line that is not understood is kept as a note, so nothing is hidden."""
    rows: list[Row] = []
    path = old_path = ""
    old = new = old_left = new_left = 0
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        sign = line[:1] or " "
        if (old_left > 0 or new_left > 0) and sign in "+- ":
            rows.append(Row(sign, line[1:], path, old if sign == "-" else new))
            old, old_left = (old, old_left) if sign == "+" else (old + 1, old_left - 1)
            new, new_left = (new, new_left) if sign == "-" else (new + 1, new_left - 1)
        elif match := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in match.groups())
            rows.append(Row("hunk", line, path))
        elif line.startswith("--- "):
            old_path = _path(line)
        elif line.startswith("+++ "):
            path = old_path if line == "+++ /dev/null" else _path(line)
            rows.append(Row("file", path, path))
        elif not line.startswith(("diff --git ", "index ", "new file mode 100644")):
            rows.append(Row("note", line.removeprefix("\\ "), path))
    _drop_uniform_crlf(rows)
    _mark_changed_words(rows)
    return rows


def _path(header: str) -> str:
    return re.sub("^[ab]/", "", header[4:].removesuffix("\t"))


def _drop_uniform_crlf(rows: list[Row]) -> None:
    """Hides carriage returns in a file whose lines all have them."""
    for _, group in groupby((row for row in rows if row.kind in ("+", "-", " ")), lambda row: row.path):
        lines = list(group)
        if any(row.kind != "+" for row in lines) and all(row.text.endswith("\r") for row in lines):
            for row in lines:
                row.text = row.text[:-1]


def _mark_changed_words(rows: list[Row]) -> None:
    runs = [list(run) for _, run in groupby(rows, lambda row: row.kind)]
    for removed, added in pairwise(runs):
        if (removed[0].kind, added[0].kind) != ("-", "+") or len(removed) != len(added):
            continue
        for before, after in zip(removed, added, strict=True):
            old, new = visible(before.text), visible(after.text)
            head = _shared_start(old, new)
            tail = _shared_start(old[head:][::-1], new[head:][::-1])
            if old[:head].strip() or tail > 2:
                before.changed = (head, len(old) - tail)
                after.changed = (head, len(new) - tail)


def _shared_start(one: str, other: str) -> int:
    """How many characters both begin with, in whole words."""
    pairs = zip(_WORD.findall(one), _WORD.findall(other), strict=False)
    return sum(len(word) for word, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def without_headers(rows: Sequence[Row]) -> list[Row]:
    """Drops the headers of a one-file diff whose name is already on screen."""
    rows = [row for row in rows if row.kind != "file"]
    return rows[1:] if rows and rows[0].kind == "hunk" else rows


def near_changes(rows: Sequence[Row]) -> list[Row]:
    """Leaves out the context that does not touch a changed line."""
    changed = {index for index, row in enumerate(rows) if row.kind in ("+", "-")}
    return [row for index, row in enumerate(rows) if row.kind != " " or changed & {index - 1, index + 1}]


def number_width(rows: Sequence[Row]) -> int:
    return len(str(max((row.number for row in rows), default=0)))


def draw_rows(rows: Sequence[Row], width: int, palette: Palette, digits: int) -> list[Text]:
    lines = []
    previous = ""
    for row in rows:
        if row.kind == "file":
            lines += fold(Text(visible(row.text), Style(bold=True)), width)
        elif row.kind == "note":
            lines += fold(Text(visible(row.text), palette.muted), width)
        elif row.kind != "hunk":
            lines += _draw_line(row, width, palette, digits)
        elif previous != "file":
            lines.append(Text("⋮".rjust(digits), palette.faint))
        previous = row.kind
    return lines


def _draw_line(row: Row, width: int, palette: Palette, digits: int) -> list[Text]:
    sign, background, words = {
        "+": (palette.success, palette.added, palette.added_words),
        "-": (palette.error, palette.removed, palette.removed_words),
    }.get(row.kind, (Style(), Style(), Style()))
    code = highlight_line(row.text, language_of(row.path), palette).copy()
    if row.changed:
        code.stylize(words, *row.changed)
    number = f"{row.number:>{digits}} " if width >= 30 else ""
    gutter = Text.assemble((number, palette.muted), (f"{row.kind} ", sign))
    return [fill(line, width, background) for line in indent(fold(code, width - gutter.cell_len), gutter)]


def change_counts(added: int, removed: int, palette: Palette) -> Text:
    parts = [Text(f"+{added}", palette.success)] if added else []
    parts += [Text(f"−{removed}", palette.error)] if removed else []
    return Text(" ").join(parts)
