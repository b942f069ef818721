"""A table's row as one line."""

from collections.abc import Iterable


def row_line(cells: Iterable[str]) -> str:
    escaped = ("<br>".join(cell.splitlines()).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"
