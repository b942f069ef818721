"""What a pager shows: pieces that draw themselves as lines, and only once they are in view."""

from collections.abc import Sequence

from rich.text import Text

from .diff import Row, draw_rows, number_width
from .highlight import highlight
from .lines import fold, indent
from .themes import Palette

ROWS_PER_BLOCK = 40


class Block:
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
    def __init__(self, code: str, language: str, prefix: str = "") -> None:
        self.code = code
        self.language = language
        self.prefix = prefix

    def draw(self, width: int, palette: Palette) -> list[Text]:
        space = width - len(self.prefix)
        lines = [part for line in highlight(self.code, self.language, palette) for part in fold(line, space)]
        return indent(lines, Text(self.prefix, palette.muted))


class Prose(Block):
    def __init__(self, markdown: str) -> None:
        self.markdown = markdown

    def draw(self, width: int, palette: Palette) -> list[Text]:
        from .markdown import Document  # its parser would slow start-up

        return Document(self.markdown).lines(width, palette)


class DiffRows(Block):
    def __init__(self, rows: Sequence[Row], digits: int) -> None:
        self.rows = rows
        self.digits = digits

    def draw(self, width: int, palette: Palette) -> list[Text]:
        return draw_rows(self.rows, width, palette, self.digits)


def diff_blocks(rows: Sequence[Row]) -> list[Block]:
    """In pieces, so that a huge diff costs no more than what is in view."""
    digits = number_width(rows)
    return [DiffRows(rows[at : at + ROWS_PER_BLOCK], digits) for at in range(0, len(rows), ROWS_PER_BLOCK)]
