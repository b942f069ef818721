"""A file's definitions, each as its first line."""

import re
from collections.abc import Sequence

from ..files.pages import around
from .facts import Symbol

MAX_ROWS = 250
_SIGNATURE_LINES = 12
_WIDTH = 160


def signature(text: bytes, line: int) -> str:
    lines = text.split(b"\n", line - 1 + _SIGNATURE_LINES)
    return _joined(lines[line - 1 : line - 1 + _SIGNATURE_LINES])


def outline(text: bytes, symbols: Sequence[Symbol]) -> list[str]:
    """A long outline loses its variables first, and then its inner levels."""
    kept = list(symbols)
    if len(kept) > MAX_ROWS:
        kept = [it for it in kept if it.kind != "variable"] or kept
    while len(kept) > MAX_ROWS and (deepest := max(it.depth for it in kept)) > 1:
        kept = [it for it in kept if it.depth < deepest]
    if len(kept) > MAX_ROWS:
        kept = sorted(sorted(kept, key=lambda it: it.depth)[:MAX_ROWS], key=lambda it: it.line)
    lines = text.split(b"\n")
    rows: dict[int, str] = {}
    for it in kept:
        heading = _joined(lines[it.line - 1 : it.line - 1 + _SIGNATURE_LINES])
        rows.setdefault(it.line, f"{'  ' * it.depth}{span(it.first, it.last)} {heading}")
    left_out = len(symbols) - len(kept)
    return [*rows.values(), *[f"[{left_out:,} lesser definitions are left out.]"] * bool(left_out)]


def span(first: int, last: int) -> str:
    return f"{first}-{last}" if last > first else str(first)


def _joined(lines: Sequence[bytes]) -> str:
    """The first line, and those that its parameters run on to."""
    text = ""
    for line in lines:
        text += " " + line.decode().strip()
        if text.count("(") <= text.count(")") or text.endswith("{"):
            break
    return around(re.sub(r"(?<=\() |,? (?=\))", "", text).strip().rstrip("{: "), width=_WIDTH)
