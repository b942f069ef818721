"""A screen that explains something and offers a few answers."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from textual import events
from textual.app import ComposeResult

from agent_tui.ui.blocks import Block

from .dialog import Page
from .listing import Item, Listing
from .picker import ListDialog

T = TypeVar("T")
QUIET_SECONDS = 0.6


class Question(ListDialog[T]):
    """`explanation` may depend on the answer under the cursor. No letter or digit gives an answer."""

    def __init__(
        self,
        title: str,
        explanation: Sequence[Block] | Callable[[T], Sequence[Block]],
        answers: Sequence[Item[T]],
        *,
        index: int = 0,
        escape: str = "cancel",
    ) -> None:
        self._explain = explanation if callable(explanation) else lambda _: explanation
        page = Page(self._explain(answers[index].value), reserve=min(len(answers), 8) + 1)
        super().__init__(title, Listing(answers, index, reserve=9 if page.blocks else 0), page)
        self._escape = escape

    def body(self) -> ComposeResult:
        if self.page.blocks:
            yield self.page
        yield self.listing

    def hints(self) -> list[tuple[str, str]]:
        return [("↑↓", "move"), ("enter", "choose"), *self.scroll_hint, ("esc", self._escape)]

    def on_listing_highlighted(self) -> None:
        item = self.listing.current
        if item and (blocks := self._explain(item.value)) is not self.page.blocks:
            # The answers stay where they are, under the cursor, when a shorter explanation follows.
            self.page.styles.min_height = self.page.size.height
            self.page.show(blocks)
            self.page.refresh(layout=True)


class Interruption(Question[T]):
    """A question that comes unbidden. Typing still goes to the prompt, and other keys count after a pause."""

    _typed_at = 0.0

    def on_mount(self) -> None:
        self._typed_at = time.monotonic()

    def on_key(self, event: events.Key) -> None:
        too_soon = time.monotonic() - self._typed_at < QUIET_SECONDS
        if event.is_printable:
            self._typed_at = time.monotonic()
        if event.is_printable or (too_soon and event.key != "ctrl+c"):
            event.stop()
            event.prevent_default()
            if event.is_printable and (prompt := self.app.screen_stack[0].focused):
                prompt.post_message(events.Key(event.key, event.character))
