"""The widgets inside the approval box, and the guard against answering it by accident."""

import time
from collections.abc import Callable

from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.widgets import TextArea

from agent_tui.ui.lines import key_hints, wrap
from agent_tui.ui.themes import Palette
from agent_tui.ui.widgets.label import Label
from agent_tui.ui.widgets.pager import Pager
from agent_tui.util.text import plain

from .stages import AlwaysStage, Stage

OTHER_ROWS = 12  # the prompt, the status line and the approval's own frame
NOTE_LINES = 2
QUIET_SECONDS = 1.0  # the pause in typing before a key counts as an answer
READING_SECONDS = 0.6  # no key answers this soon after an approval appears
WORD_SECONDS = 0.4  # a letter this soon after another is part of a word


class Body(Pager):
    """The scrolling part of the box: the diff, command or text."""

    is_tall = False

    def __init__(self, free_rows: Callable[[int], int]) -> None:
        """`free_rows` gives the rows that are left for it at a width."""
        super().__init__()
        self._free_rows = free_rows

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """The body's height. Leaves a third of the free rows to the chat, except for a plan or a question."""
        free = viewport.height - OTHER_ROWS
        wanted = max(2, free - 1 if self.is_tall else free * 2 // 3)
        return self.height_at(width, max(1, min(wanted, self._free_rows(width))))


class Choices(Label):
    """The reason for the request, and its keys. They are dim while they would count as typing."""

    stage: Stage | None = None
    armed = False
    needs_tab = False
    problem = ""

    def draw(self, width: int, palette: Palette) -> list[Text]:
        if self.stage is None:
            return []
        lines: list[Text] = []
        for note in self.stage.notes(palette):
            wrapped = wrap(note, width)
            # A rule is always shown whole before it is granted.
            if len(wrapped) > NOTE_LINES and not isinstance(self.stage, AlwaysStage):
                wrapped = [
                    *wrapped[: NOTE_LINES - 1],
                    Text.assemble(wrapped[NOTE_LINES - 1][: width - 1], "…"),
                ]
            lines += wrapped
        lines += wrap(Text(plain(self.problem), palette.error), width)[:4] if self.problem else []
        styles = (palette.primary, Style()) if self.armed else (palette.muted, palette.muted)
        hints = [("tab", "first, then")] * self.needs_tab + self.stage.hints()
        return lines + key_hints(hints, width, *styles)


class Field(TextArea):
    """The text field for a reason, a reply or an edit."""

    def __init__(self, intercept: Callable[[events.Key], bool]) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self._intercept = intercept
        self.cursor_blink = False
        self.display = False

    def on_key(self, event: events.Key) -> None:
        if self._intercept(event):
            event.stop()
            event.prevent_default()


class TypingGuard:
    """Tells an answer from typing: a key counts as an answer only after a pause."""

    def __init__(self) -> None:
        self._last_key = self._shown = float("-inf")
        self.in_a_word = False

    def shown(self) -> None:
        self._shown = time.monotonic()

    def pressed(self) -> bool:
        """Records a key press, and returns whether it came after a long enough pause."""
        was_quiet = self.seconds_left() == 0
        self.in_a_word = time.monotonic() - self._last_key < WORD_SECONDS
        self._last_key = time.monotonic()
        return was_quiet

    def seconds_left(self) -> float:
        ready_at = max(self._last_key + QUIET_SECONDS, self._shown + READING_SECONDS)
        return max(0.0, ready_at - time.monotonic())
