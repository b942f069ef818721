"""The lines above the prompt: what is going on, and the messages that wait their turn."""

import math
import time
from collections.abc import Sequence

from rich.text import Text
from textual.timer import Timer

from agent_tui.ui.keys import KeyMap
from agent_tui.ui.lines import clip, spread
from agent_tui.ui.themes import Palette
from agent_tui.util.text import one_line

from .label import Label

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
FRAME_SECONDS = 0.125
HINT_SECONDS = 2.0
WAITING_SHOWN = 3


class Activity(Label):
    def __init__(self, keys: KeyMap) -> None:
        super().__init__()
        self.progress = ""  # of the sandbox, which may start while the model already works
        self.alert = ""  # shown in place of what goes on, while that cannot be known
        self.waiting: Sequence[str] = ()
        self.scrolled_up = False
        self._keys = keys
        self.doing = ""
        self._since = 0.0
        self._retry_at: float | None = None
        self._hint = ""
        self._hint_until = 0.0
        self._timer: Timer | None = None

    def start(self, doing: str, retry_in: float | None = None) -> None:
        """An empty `doing` means that nothing goes on."""
        if doing != self.doing:
            self._since = time.monotonic()
        self.doing = doing
        self._retry_at = None if retry_in is None else time.monotonic() + retry_in

    def hint(self, text: str) -> None:
        self._hint = text
        self._hint_until = time.monotonic() + HINT_SECONDS
        self.redraw()

    def redraw(self) -> None:
        if time.monotonic() >= self._hint_until:
            self._hint = ""
        super().redraw()
        # No timer runs while nothing moves, so an idle screen costs nothing.
        if self._timer is None and (self.doing or self.progress or self._hint):
            self._timer = self.set_timer(FRAME_SECONDS, self._next_frame)

    def _next_frame(self) -> None:
        self._timer = None
        self.redraw()

    def draw(self, width: int, palette: Palette) -> list[Text]:
        note = self._hint or (f"↓ more below · {self._keys.label('bottom')}" if self.scrolled_up else "")
        state = self._state(palette)
        if self._hint and state.cell_len + len(note) >= width:
            lines = [clip(Text(note, palette.primary), width)]
        else:
            lines = [spread(state, Text(note, palette.primary), width)]
        for text in self.waiting[:WAITING_SHOWN]:
            lines.append(spread(Text(f"↳ {one_line(text)}"), Text("waiting", palette.muted), width))
        if len(self.waiting) > WAITING_SHOWN:
            lines.append(Text(f"  and {len(self.waiting) - WAITING_SHOWN} more", palette.muted))
        return [Text(), *lines] if state or self.waiting else lines

    def _state(self, palette: Palette) -> Text:
        if self.alert:
            return Text(f"! {one_line(self.alert)}", palette.warning)
        if not (self.doing or self.progress):
            return Text()
        now = time.monotonic()
        spinner = SPINNER[int(now / FRAME_SECONDS) % len(SPINNER)]
        if self._retry_at is not None:
            state = Text(
                f"{spinner} {self.doing} in {max(0, math.ceil(self._retry_at - now))} s", palette.warning
            )
        else:
            state = Text.assemble((spinner, palette.primary), " ", one_line(self.progress or self.doing))
            if self.doing and now - self._since >= 1:
                state.append(f" {now - self._since:.0f} s", palette.muted)
        if self.doing:
            state.append(f" · {self._keys.label('interrupt')} interrupts", palette.muted)
        return state
