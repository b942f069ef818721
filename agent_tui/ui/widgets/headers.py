"""The tabs of a narrow screen, and the keys under the trace."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text

from agent_tui.ui.lines import clip, key_hints
from agent_tui.ui.themes import Palette
from agent_tui.util.text import one_line
from agent_tui_sessions.records import PlanStep

from .label import Label
from .plan import progress


class Tabs(Label):
    """Also shows the plan's current step, since the plan itself is on the other tab."""

    def __init__(self, key: str) -> None:
        super().__init__()
        self.showing_trace = False
        self.steps: Sequence[PlanStep] = ()
        self._key = key

    def draw(self, width: int, palette: Palette) -> list[Text]:
        styles = [palette.primary + Style(bold=True, underline=True), palette.muted]
        chat, trace = reversed(styles) if self.showing_trace else styles
        line = Text.assemble(("Chat", chat), "  ", ("Trace", trace), (f" ({self._key})", palette.muted))
        open_steps = [step for step in self.steps if step.status != "done"]
        room = width - line.cell_len - 3
        if open_steps and not self.showing_trace and room >= 12:
            step = next((step for step in open_steps if step.status == "in_progress"), open_steps[0])
            plan = Text.assemble(
                (f"{progress(self.steps)} ", palette.muted), ("▸ ", palette.primary), one_line(step.text)
            )
            plan = clip(plan, room)
            line = Text.assemble(line, " " * (width - line.cell_len - plan.cell_len), plan)
        return [clip(line, width)]


class KeyHints(Label):
    hints: Sequence[tuple[str, str]] = ()

    def draw(self, width: int, palette: Palette) -> list[Text]:
        return key_hints(self.hints, width, palette.primary, palette.muted)
