"""A list with a cursor. It draws only the rows in view, so it can be of any length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.text import Text
from textual import events
from textual.message import Message

from agent_tui.ui.blocks import Block
from agent_tui.ui.lines import fill, spread
from agent_tui.ui.themes import Palette
from agent_tui.util.text import one_line

from .content import Span, styled
from .dialog import Page

T = TypeVar("T")


@dataclass(frozen=True)
class Item(Generic[T]):
    value: T
    label: str
    detail: str = ""  # after the label; the details of a list line up
    fact: Sequence[Span] = ()  # at the right edge
    lead: Sequence[Span] = ()  # before the label

    def matches(self, query: str) -> bool:
        text = f"{self.label} {self.detail}".casefold()
        return all(word in text for word in query.casefold().split())


class _Row(Block):
    def __init__(self, item: Item[T], label_width: int) -> None:
        self._item = item
        self._label_width = label_width
        self.chosen = False

    def draw(self, width: int, palette: Palette) -> list[Text]:
        item = self._item
        marker = ("▸ " if self.chosen else "  ", "primary")
        label = one_line(item.label).ljust(self._label_width if item.detail else 0)
        spans = [
            marker,
            *item.lead,
            (label, "bold" if self.chosen else ""),
            (f"  {one_line(item.detail)}", "muted"),
        ]
        left = styled(spans, palette)
        left.rstrip()
        line = spread(left, styled([*item.fact, " "], palette) if item.fact else Text(), width)
        if self.chosen and palette.cursor.reverse:
            line = Text(line.plain)  # in reverse, each colour would become a background of its own
        return [fill(line, width, palette.cursor) if self.chosen else line]


class Listing(Page, Generic[T]):
    ALLOW_SELECT = False

    class Highlighted(Message):
        pass

    class Chosen(Message):
        pass

    def __init__(self, items: Sequence[Item[T]] = (), index: int = 0, reserve: int = 0) -> None:
        super().__init__(reserve=reserve)
        self._rows: list[_Row] = []
        self.offer(items, index)

    @property
    def current(self) -> Item[T] | None:
        return self.items[self.index] if self.items else None

    def offer(self, items: Sequence[Item[T]], index: int = 0) -> None:
        self.items = items
        self.index = 0
        label_width = min(max((len(item.label) for item in items if item.detail), default=0), 32)
        self._rows = [_Row(item, label_width) for item in items]
        self.show(self._rows)
        self.highlight(index)

    def highlight(self, index: int) -> None:
        """Stops at the ends: wrapping round would put the last, riskiest answer one key from the first."""
        index = max(0, min(index, len(self._rows) - 1))
        for at in {self.index, index} if self._rows else ():
            self._rows[at].chosen = at == index
            self._rows[at].changed()
        self.index = index
        self.reveal(index)
        self.post_message(self.Highlighted())

    def on_resize(self) -> None:
        self.redraw()
        self.reveal(self.index)

    def on_click(self, event: events.Click) -> None:
        index = self.block_at(event)
        if index is not None:
            self.highlight(index)
            if event.chain > 1:
                self.post_message(self.Chosen())
