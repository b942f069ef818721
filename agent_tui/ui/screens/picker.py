"""Screens that choose from a list of any length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, HorizontalGroup
from textual.message import Message
from textual.widgets import Static

from agent_tui.ui.blocks import Block
from agent_tui.ui.lines import fill, spread
from agent_tui.ui.themes import Palette
from agent_tui.util.text import one_line

from .content import Prose, Span, styled
from .dialog import Dialog, Field, Page

T = TypeVar("T")


@dataclass(frozen=True)
class Item(Generic[T]):
    """One row of a list, and the value that choosing it gives."""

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
    """A list of items with a cursor."""

    ALLOW_SELECT = False

    class Highlighted(Message):
        """Posted when the cursor moves."""

    class Chosen(Message):
        """Posted on a double click."""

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
        """Moves the cursor. It does not wrap, which would put the riskiest answer next to the first."""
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


class ListDialog(Dialog[T]):
    """A dialog that is dismissed with the value of the chosen item."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("home", "move(-1000000)"),
        Binding("end", "move(1000000)"),
        Binding("enter", "choose"),
    ]

    def __init__(self, title: str, listing: Listing[T], page: Page | None = None) -> None:
        super().__init__(title, page)
        self.listing = listing

    def action_move(self, by: int) -> None:
        self.listing.highlight(self.listing.index + by)

    def action_choose(self) -> None:
        if item := self.listing.current:
            self.action_answer(item.value)

    def on_listing_chosen(self) -> None:
        self.action_choose()


class Picker(ListDialog[T]):
    """A list that is filtered by typing. With `preview`, it fills the screen and previews each item."""

    def __init__(
        self,
        title: str,
        items: Sequence[Item[T]],
        *,
        index: int = 0,
        query: str = "",
        preview: Callable[[T], Sequence[Block]] | None = None,
        verb: str = "choose",
        placeholder: str = "Type to search",
    ) -> None:
        super().__init__(title, Listing(items, index, reserve=2))
        self.items = items
        self._preview = preview
        self._verb = verb
        self._field = Field(query, placeholder)
        self._query = ""
        self.set_class(preview is not None, "full")

    def find(self, query: str) -> Sequence[Item[T]]:
        return [item for item in self.items if item.matches(query)]

    def body(self) -> ComposeResult:
        yield HorizontalGroup(Static("› ", classes="marker"), self._field, classes="field")
        yield Container(self.listing, self.page, classes="split") if self._preview else self.listing

    def hints(self) -> list[tuple[str, str]]:
        return [("↑↓", "move"), ("enter", self._verb), *self.scroll_hint, ("esc", "close")]

    def action_page(self, pages: int) -> None:
        if self._preview:
            self.page.page(pages)
        else:
            self.action_move(pages * self.listing.size.height)

    def on_mount(self) -> None:
        self._narrow()
        self.offer(self.listing.items)
        self.call_after_refresh(self._hold_height)

    def on_listing_highlighted(self) -> None:
        if self._preview:
            item = self.listing.current
            self.page.show(self._preview(item.value) if item else [])

    @on(Field.Changed)
    def _narrow(self) -> None:
        query = self._field.value.strip()
        if query != self._query:
            self._query = query
            self.offer(self.find(query))

    def offer(self, items: Sequence[Item[T]]) -> None:
        if items != self.listing.items:
            self.listing.offer(items)
        if not items:
            self.listing.show([Prose(("  Nothing matches.", "muted"))])
        self.on_listing_highlighted()

    @on(Field.Submitted)
    def _submit(self) -> None:
        self._narrow()
        self.action_choose()

    def _hold_height(self) -> None:
        """Sets a minimum height, so that the box does not jump as the list shrinks."""
        if not self._preview:
            self.listing.styles.min_height = min(self.listing.size.height, 8)
