"""Blocks: pieces of content that a `Pager` draws only when they come into view."""

from collections.abc import Sequence

from rich.text import Text

from .diff import Row, draw_rows, number_width
from .highlight import highlight
from .lines import fold, indent
from .themes import Palette

ROWS_PER_BLOCK = 40


class Block:
    """Content that draws itself as lines. They are cached until `changed` is called."""

    _drawn_for: tuple[int, Palette] | None = None
    _lines: list[Text]

    def draw(self, width: int, palette: Palette) -> list[Text]:
        raise NotImplementedError

    def lines(self, width: int, palette: Palette) -> list[Text]:
        if self._drawn_for != (width, palette):
            self._lines = self.draw(width, palette)
            self._drawn_for = (width, palette)
        return self._lines

    def changed(self) -> None:
        self._drawn_for = None


class Code(Block):
    """Highlighted code, with a prefix such as `$ `."""

    def __init__(self, code: str, language: str, prefix: str = "") -> None:
        self.code = code
        self.language = language
        self.prefix = prefix

    def draw(self, width: int, palette: Palette) -> list[Text]:
        space = width - len(self.prefix)
        lines = [part for line in highlight(self.code, self.language, palette) for part in fold(line, space)]
        return indent(lines, Text(self.prefix, palette.muted))


class Markdown(Block):
    """Rendered Markdown."""

    def __init__(self, markdown: str) -> None:
        self.markdown = markdown

    def draw(self, width: int, palette: Palette) -> list[Text]:
        from .markdown import Document  # its parser would slow start-up

        return Document(self.markdown).lines(width, palette)


class DiffRows(Block):
    """Some rows of a diff."""

    def __init__(self, rows: Sequence[Row], digits: int) -> None:
        self.rows = rows
        self.digits = digits

    def draw(self, width: int, palette: Palette) -> list[Text]:
        return draw_rows(self.rows, width, palette, self.digits)


def diff_blocks(rows: Sequence[Row]) -> list[Block]:
    """Splits a diff into blocks, so that only the visible part of a huge one is drawn."""
    digits = number_width(rows)
    return [DiffRows(rows[at : at + ROWS_PER_BLOCK], digits) for at in range(0, len(rows), ROWS_PER_BLOCK)]
