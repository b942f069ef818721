"""Reads a range of lines in bounded time and memory, whatever the file holds."""

import io
import re
from dataclasses import dataclass, field
from typing import BinaryIO

from ..errors import SandboxError
from ..util import clock
from ..util.encoding import SAMPLE_BYTES, Encoding, line_end, printable

PAGE_CHARACTERS = 30_000
LINE_CHARACTERS = 4_000
_SECONDS = 20
_TOKEN_MARGIN = 200  # how far a cut moves to get out of a token
_NUMBER_WIDTH = 6  # what a line's number adds to the page


@dataclass
class Page:
    """A range of lines from a file."""

    first: int  # counted from 1
    encoding: Encoding
    lines: list[str] = field(default_factory=list)  # without their endings
    cut: list[int] = field(default_factory=list)  # the numbers of lines that were too long to give whole
    total: int | None = None  # lines in the file, where that is known
    fingerprint: str | None = None  # None for a file too large to edit

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1


def clip_line(line: str, column: int = 0, width: int = 300) -> str:
    """About `width` characters of a line, around a column.

    No token is cut, as that would defeat redaction.
    """
    start = max(0, min(column - width // 3, len(line) - width))
    end = start + width
    start -= _token_length(line[max(0, start - _TOKEN_MARGIN) : start][::-1])
    end += _token_length(line[end : end + _TOKEN_MARGIN])
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))


def _token_length(text: str) -> int:
    return len(re.split(r"[^\w+/=.-]", text, maxsplit=1)[0])


def count_lines(text: str) -> int:
    end = line_end(text)
    return text.count(end) + (bool(text) and not text.endswith(end))


def read_page(file: BinaryIO, encoding: Encoding, first: int, limit: int) -> Page:
    reader = _Lines(file, encoding)
    page = Page(first, encoding)
    width = PAGE_CHARACTERS if limit == 1 else LINE_CHARACTERS
    remaining = PAGE_CHARACTERS
    reader.skip(first - 1)
    while (line := reader.next(width + _TOKEN_MARGIN + 1)) is not None:
        remaining -= len(line) + _NUMBER_WIDTH
        if page.lines and (remaining < 0 or len(page.lines) == limit):
            return page
        page.lines.append(clip_line(line, width=width))
        if page.lines[-1] != line:
            page.cut.append(page.last)
    page.total = reader.count
    return page


class _Lines:
    def __init__(self, file: BinaryIO, encoding: Encoding) -> None:
        file.seek(0)
        self._end = line_end(file.read(SAMPLE_BYTES * 8).decode(encoding.codec, "replace"))
        file.seek(len(encoding.mark))
        self._text = io.TextIOWrapper(file, encoding.codec, "replace", newline=self._end)
        self._deadline = clock.now() + _SECONDS
        self.count = 0

    def skip(self, lines: int) -> None:
        while self.count < lines and self.next(PAGE_CHARACTERS) is not None:
            pass

    def next(self, width: int) -> str | None:
        """At least the first `width` characters of the next line, or None at the end."""
        line = piece = self._read(width + 2)
        if not line:
            return None
        while piece and not piece.endswith(self._end):
            piece = self._read(1 << 20)
        self.count += 1
        return printable(line.removesuffix("\n").removesuffix("\r"))

    def _read(self, characters: int) -> str:
        if clock.now() > self._deadline:
            raise SandboxError(
                f"Reading that far into the file took over {_SECONDS} s. Use head, tail or sed in the shell."
            )
        return self._text.readline(characters)
