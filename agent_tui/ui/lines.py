"""Fits styled text to a width. Everything that is drawn is a list of one-line `Text`s."""

from collections.abc import Iterable
from itertools import accumulate

from rich.cells import chop_cells
from rich.console import Console
from rich.style import Style
from rich.text import Text

TAB_SIZE = 4
CONSOLE = Console(color_system="truecolor", force_terminal=True)


def wrap(text: Text, width: int) -> list[Text]:
    """Breaks prose between words."""
    if text.cell_len <= width and "\n" not in text.plain and "\t" not in text.plain:
        return [text]
    return list(text.wrap(CONSOLE, max(width, 2), overflow="fold", tab_size=TAB_SIZE))


def fold(line: Text, width: int) -> list[Text]:
    """Breaks one line of code or output at the edge, keeping every space."""
    if "\t" in line.plain:
        line = line.copy()
        line.expand_tabs(TAB_SIZE)
    if line.cell_len <= width:
        return [line]
    pieces = chop_cells(line.plain, max(width, 2))
    return list(line.divide(accumulate(len(piece) for piece in pieces[:-1])))


def clip(line: Text, width: int) -> Text:
    line = line.copy()
    line.expand_tabs(TAB_SIZE)
    line.truncate(max(width, 1), overflow="ellipsis")
    return line


def indent(lines: Iterable[Text], first: Text, rest: Text | None = None) -> list[Text]:
    """Puts `first` before the first line, and `rest`, or as many spaces, before the others."""
    rest = Text(" " * first.cell_len) if rest is None else rest
    return [Text.assemble(rest if number else first, line) for number, line in enumerate(lines)]


def fill(line: Text, width: int, background: Style) -> Text:
    return Text.assemble(line, " " * (width - line.cell_len), style=background)


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with `right` at the right edge. `right` is dropped if `left` would get too little space."""
    space = width - right.cell_len - 1
    if not right or space < min(left.cell_len, 14):
        return clip(left, width)
    left = clip(left, space)
    return Text.assemble(left, " " * (space - left.cell_len + 1), right)


def key_hints(
    hints: Iterable[tuple[str, str]], width: int, key_style: Style, word_style: Style
) -> list[Text]:
    """Keys with what they do, in as few lines as keep each pair together."""
    lines: list[Text] = []
    for key, words in hints:
        hint = clip(Text.assemble((key, key_style + Style(bold=True)), (f" {words}", word_style)), width)
        if lines and lines[-1].cell_len + 3 + hint.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], "   ", hint)
        else:
            lines.append(hint)
    return lines
