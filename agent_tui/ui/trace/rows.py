"""The rows of the trace. Each is one line, drawn from its events when it comes into view."""

from rich.style import Style
from rich.text import Text

from agent_tui.core.event_text import Line
from agent_tui.ui.blocks import Block
from agent_tui.ui.lines import fill, spread
from agent_tui.ui.themes import Palette
from agent_tui.util.text import one_line
from agent_tui.util.units import format_cost, format_seconds, format_tokens
from agent_tui_sessions import events
from agent_tui_sessions.records import Charge, ToolCall
from agent_tui_sessions.state import total

from ..step_labels import failure_label, short_name, status_mark

_INDENT = " " * 4  # as wide as a step's number


class Row(Block):
    parent: "Row | None" = None  # its turn, or the step that started its sub-agent
    has_rows = False
    folded = False

    def __init__(self, seq: int) -> None:
        self.seq = seq
        self.chosen = False
        self._words = ""

    def parts(self, palette: Palette, width: int) -> tuple[Text, Text]:
        """What stands at the left and at the right edge."""
        raise NotImplementedError

    def words(self, palette: Palette) -> str:
        """What a filter looks through."""
        self._words = self._words or " ".join(part.plain for part in self.parts(palette, 1000)).casefold()
        return self._words

    @property
    def is_nested(self) -> bool:
        return isinstance(self.parent, StepRow)

    @property
    def ancestors(self) -> "list[Row]":
        """Outermost first."""
        return [*self.parent.ancestors, self.parent] if self.parent else []

    def changed(self) -> None:
        super().changed()
        self._words = ""

    def choose(self, chosen: bool) -> None:
        self.chosen = chosen
        self.changed()

    def draw(self, width: int, palette: Palette) -> list[Text]:
        bar = Text("  │" if self.is_nested else "", palette.faint)
        room = width - bar.cell_len
        line = Text.assemble(bar, spread(*self.parts(palette, room), room))
        return [fill(line, width, palette.cursor) if self.chosen else line]


class TurnRow(Row):
    def __init__(self, message: events.UserMessage) -> None:
        super().__init__(message.seq)
        self.message = message
        self.charges: list[Charge] = []
        self.ended: events.TurnEnded | None = None

    def parts(self, palette: Palette, width: int) -> tuple[Text, Text]:
        marker = ("▸ " if self.folded else "▾ ", palette.muted)
        left = Text.assemble(marker, (one_line(self.message.text), Style(bold=True)))
        right = Text(style=palette.muted)
        if self.ended and self.ended.status != "done":
            right.append(self.ended.status.replace("_", " "), palette.warning)
        elif self.ended:
            right.append(format_seconds(self.ended.at - self.message.at))
        return left, right.append(_cost(total(self.charges)))


class ModelRow(Row):
    def __init__(self, seq: int, event: events.ModelResponse | events.SideCall) -> None:
        super().__init__(seq)
        self.event = event

    def parts(self, palette: Palette, width: int) -> tuple[Text, Text]:
        event, usage = self.event, self.event.charge.usage
        name = event.purpose if isinstance(event, events.SideCall) else "model"
        sizes = f"{format_tokens(usage.input_tokens)}→{format_tokens(usage.output_tokens)}"
        left = f"{' ' if self.is_nested and width < 40 else _INDENT}{name} {sizes}"
        if usage.cached_tokens and usage.input_tokens:
            share = f"{usage.cached_tokens / usage.input_tokens:.0%}"
            left += f" {share} cached" if width >= 46 else f" ↺{share}"
        if width >= 76:
            left += f"  {one_line(event.model)}"
        return Text(left, palette.muted), Text(
            format_seconds(event.seconds) + _cost(event.charge), palette.muted
        )


class StepRow(Row):
    def __init__(self, seq: int, call: ToolCall) -> None:
        super().__init__(seq)
        self.call = call
        self.title = ""
        self.state = "queued"  # until it has finished
        self.finished: events.ToolFinished | None = None
        self.charges: list[Charge] = []  # of its sub-agent

    def parts(self, palette: Palette, width: int) -> tuple[Text, Text]:
        name = one_line(short_name(self.call.name), 40)
        left = Text.assemble(
            (f"{self.call.step:>3} ", palette.muted), (name, palette.secondary), " ", one_line(self.title)
        )
        if self.folded:
            left = Text.assemble(left[: len(_INDENT)], ("▸ ", palette.muted), left[len(_INDENT) :])
        cost = _cost(total(self.charges))
        if self.finished is None:
            styles = {"waiting": palette.warning, "running": palette.primary}
            return left, Text.assemble(
                (self.state, styles.get(self.state, palette.muted)), (cost, palette.muted)
            )
        ran = self.finished.outcome in ("ok", "error")
        fact = format_seconds(self.finished.seconds) if ran else failure_label(self.finished)
        return left, Text.assemble((fact + cost, palette.muted), " ", status_mark(self.finished, palette))

    def words(self, palette: Palette) -> str:
        return f"{super().words(palette)} {self.call.name} {failure_label(self.finished) if self.finished else ''}"


class NoteRow(Row):
    """Any other event, such as a retry, a compaction or a check."""

    def __init__(self, seq: int, line: Line) -> None:
        super().__init__(seq)
        self.line = line

    def parts(self, palette: Palette, width: int) -> tuple[Text, Text]:
        style = palette.accent if self.line.level == "info" else palette.warning
        return Text(_INDENT + one_line(self.line.text), style), Text(self.line.fact, palette.muted)


def _cost(charge: Charge) -> str:
    if charge.cost_usd is None:
        return "  $?"
    return f"  {format_cost(charge.cost_usd, charge.estimated)}" if charge.cost_usd else ""
