"""The base of every dialog, its widgets, and a dialog for reading long text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup
from textual.content import Content
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.widgets import Input

from agent_tui.ui.blocks import Block
from agent_tui.ui.lines import key_hints
from agent_tui.ui.themes import Palette
from agent_tui.ui.widgets.label import Label
from agent_tui.ui.widgets.pager import START, Pager
from agent_tui.util.text import one_line

T = TypeVar("T")
FRAME_ROWS = 7  # the border, padding and hints of a box, and a line to spare above and below
SIDE_BY_SIDE = 110  # columns


class Page(Pager):
    """A pager that grows with its content, leaving `reserve` rows for the rest of the dialog."""

    def __init__(self, blocks: Sequence[Block] = (), reserve: int = 0) -> None:
        super().__init__()
        self.blocks = blocks
        self._reserve = reserve

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self.height_at(width, max(viewport.height - FRAME_ROWS - self._reserve, 2))


class Field(Input):
    """A one-line input that refuses control characters."""

    def __init__(self, value: str = "", placeholder: str = "", password: bool = False) -> None:
        no_controls = r"[^\x00-\x1f\x7f-\x9f]*"
        super().__init__(value, placeholder, password=password, restrict=no_controls, compact=True)
        self.cursor_blink = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "copy"  # Ctrl+C closes the screen


class Hints(Label):
    """The dialog's line of key hints."""

    def __init__(self, dialog: "Dialog[T]") -> None:
        super().__init__()
        self._dialog = dialog

    def draw(self, width: int, palette: Palette) -> list[Text]:
        return key_hints(self._dialog.hints(), width, palette.primary, palette.muted)


class Dialog(ModalScreen[T | None]):
    """A titled box with key hints. Esc dismisses it with None."""

    DEFAULT_CSS = Path(__file__).with_name("screens.tcss").read_text()
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "answer(None)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
    ]

    def __init__(self, title: str, page: Page | None = None) -> None:
        super().__init__()
        self.HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (SIDE_BY_SIDE, "wide")]
        self.page = page or Page()  # what PageUp and PageDown scroll
        self.box = VerticalGroup(classes="box")
        self.box.border_title = Content(one_line(title))
        self._hints = Hints(self)

    def body(self) -> ComposeResult:
        yield self.page

    def hints(self) -> list[tuple[str, str]]:
        raise NotImplementedError

    @property
    def scroll_hint(self) -> list[tuple[str, str]]:
        return [("pgup/pgdn", "scroll")] if self.page.overflows else []

    def compose(self) -> ComposeResult:
        with self.box:
            yield from self.body()
            yield self._hints

    def update_hints(self) -> None:
        self._hints.redraw()

    def on_pager_moved(self) -> None:
        self.update_hints()

    def action_line(self, lines: int) -> None:
        self.page.move(lines)

    def action_page(self, pages: int) -> None:
        self.page.page(pages)

    def action_answer(self, value: T | None) -> None:
        if self.is_active:  # a second key may arrive before the screen has gone
            self.dismiss(value)


class Reader(Dialog[str]):
    """Shows long text. `offers` maps a key to a word; the key dismisses the dialog with that word."""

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

    def action_edge(self, end: bool) -> None:
        self.page.go_to(None if end else START)
