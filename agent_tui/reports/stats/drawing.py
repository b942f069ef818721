"""Tables with a bar in each row, which fit the terminal's width and character set."""

import locale
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from agent_tui.util.text import one_line

from .tallies import Json

_GAP = 2
_WIDEST_BAR = 24
_NARROWEST_BAR = 6
_WIDEST_LABEL = 40
_NARROWEST_LABEL = 18
_EIGHTHS = " ▏▎▍▌▋▊▉"


@dataclass(frozen=True)
class Column:
    heading: str
    cell: Callable[[Json], str]


@dataclass(frozen=True)
class Bar:
    share: float  # of the full width
    colour: str


class Canvas:
    def __init__(self, console: Console) -> None:
        self._console = console
        # Python writes UTF-8 under the C locale too, though the terminal may not read it.
        self._is_ascii = console.options.ascii_only or "utf" not in locale.getencoding().lower()

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(self._spelled(text), style))

    def table(
        self, columns: Sequence[Column], rows: Sequence[Json], bar: Callable[[Json], Bar], most: int
    ) -> None:
        """The first column names the row. Where room is short, the last ones go first."""
        if not rows:
            return
        shown = rows[:most]
        headings = [column.heading for column in columns]
        cells = [[self._spelled(column.cell(row)) for column in columns] for row in shown]
        widths = self._fitted([max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)])
        room = min(_WIDEST_BAR, self._console.width - sum(widths) - _GAP * len(widths))
        self.line()
        self._print(Text(self._joined(headings, widths), "bold"))
        for row, texts in zip(shown, cells, strict=True):
            self._print(Text.assemble(self._joined(texts, widths), self._drawn(bar(row), room)))
        if len(rows) > most:
            self.line(f"and {len(rows) - most:,} more, which --json lists", "dim")

    def _print(self, text: Text) -> None:
        self._console.print(text, no_wrap=True, overflow="crop")

    def _fitted(self, widths: list[int]) -> list[int]:
        label, *figures = widths

        def left() -> int:
            return self._console.width - sum(figures) - _GAP * (len(figures) + 1) - _NARROWEST_BAR

        while len(figures) > 1 and left() < min(label, _NARROWEST_LABEL):
            figures.pop()
        return [min(label, _WIDEST_LABEL, max(left(), 10)), *figures]

    def _joined(self, texts: Sequence[str], widths: Sequence[int]) -> str:
        label = self._shortened(texts[0], widths[0])
        figures = (text.rjust(width + _GAP) for text, width in zip(texts[1:], widths[1:], strict=False))
        return label + " " * (widths[0] - cell_len(label)) + "".join(figures)

    def _shortened(self, label: str, width: int) -> str:
        """Paths and model names differ most at their ends."""
        if cell_len(label) <= width:
            return label
        dots = "..." if self._is_ascii else "…"
        while cell_len(dots + label) > width:
            label = label[1:]
        return dots + label

    def _drawn(self, bar: Bar, room: int) -> Text:
        if room < _NARROWEST_BAR or bar.share <= 0:
            return Text()
        whole, rest = divmod(max(1, round(bar.share * room * 8)), 8)
        blocks = "#" * max(1, whole) if self._is_ascii else ("█" * whole + _EIGHTHS[rest]).rstrip()
        return Text.assemble(" " * _GAP, (blocks, bar.colour))

    def _spelled(self, text: str) -> str:
        line = one_line(text, 1000)
        return line.encode("ascii", "backslashreplace").decode() if self._is_ascii else line
