"""A screen for reading something long."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from agent_tui.ui.blocks import Block
from agent_tui.ui.widgets.pager import START

from .dialog import Dialog, Page


class Reader(Dialog[str]):
    """`offers` maps a key to a word; pressing the key closes the screen with that word."""

    DEFAULT_CLASSES = "full"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "line(-1)"),
        Binding("down,j", "line(1)"),
        Binding("space", "page(1)"),
        Binding("home,g", "edge(False)"),
        Binding("end,G", "edge(True)"),
        Binding("q", "answer(None)"),
    ]

    def __init__(self, title: str, blocks: Sequence[Block], offers: Mapping[str, str] | None = None) -> None:
        super().__init__(title, Page(blocks))
        self._offers = offers or {}

    def hints(self) -> list[tuple[str, str]]:
        scroll = [("↑↓", "scroll")] if self.page.overflows else []
        return [*scroll, *self._offers.items(), ("esc", "close")]

    def on_key(self, event: events.Key) -> None:
        if event.key in self._offers:
            event.stop()
            self.action_answer(self._offers[event.key])

    def action_line(self, lines: int) -> None:
        self.page.move(lines)

    def action_edge(self, end: bool) -> None:
        self.page.go_to(None if end else START)
