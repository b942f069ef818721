"""Screens that choose from a list."""

from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, HorizontalGroup
from textual.widgets import Static

from agent_tui.ui.blocks import Block

from .content import Prose
from .dialog import Dialog, Field, Page
from .listing import Item, Listing

T = TypeVar("T")


class ListDialog(Dialog[T]):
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
    """A list that typing narrows. Given `preview`, it fills the screen and shows the row under the cursor."""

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
        """The box would jump about if it shrank with each letter typed."""
        if not self._preview:
            self.listing.styles.min_height = min(self.listing.size.height, 8)
