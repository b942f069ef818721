"""The trace's rows, and the tree that builds them from events."""

from rich.style import Style
from rich.text import Text

from agent_tui.core.event_text import Line, View, line_for
from agent_tui.ui.blocks import Block
from agent_tui.ui.lines import fill, spread
from agent_tui.ui.themes import DARK, Palette, palette_of
from agent_tui.util.text import one_line
from agent_tui.util.units import format_cost, format_seconds, format_tokens
from agent_tui_sessions import events
from agent_tui_sessions.records import Charge, ToolCall
from agent_tui_sessions.state import total

from ..step_labels import failure_label, short_name, status_mark

_INDENT = " " * 4  # as wide as a step's number


class Row(Block):
    """One line of the trace."""

    parent: "Row | None" = None  # its turn, or the step that started its sub-agent
    has_rows = False
    folded = False

    def __init__(self, seq: int) -> None:
        self.seq = seq
        self.chosen = False
        self._words = ""

    def parts(self, palette: Palette, width: int) -> tuple[Text, Text]:
        """The text at the left edge and at the right edge."""
        raise NotImplementedError

    def words(self, palette: Palette) -> str:
        """The text that the filter searches."""
        self._words = self._words or " ".join(part.plain for part in self.parts(palette, 1000)).casefold()
        return self._words

    @property
    def is_nested(self) -> bool:
        return isinstance(self.parent, StepRow)

    @property
    def ancestors(self) -> "list[Row]":
        """The rows that contain this one, outermost first."""
        return [*self.parent.ancestors, self.parent] if self.parent else []

    def changed(self) -> None:
        super().changed()
        self._words = ""

    def choose(self, chosen: bool) -> None:
        self.chosen = chosen
        self.changed()

    def draw(self, width: int, palette: Palette) -> list[Text]:
        bar = Text("  │" if self.is_nested else "", palette.faint)
        space = width - bar.cell_len
        line = Text.assemble(bar, spread(*self.parts(palette, space), space))
        return [fill(line, width, palette.cursor) if self.chosen else line]


class TurnRow(Row):
    """A user's message, with the turn's duration and cost."""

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
    """A model call, with its tokens, duration and cost."""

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
    """A tool call, with its state or result."""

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
        failure = failure_label(self.finished) if self.finished else ""
        return f"{super().words(palette)} {self.call.name} {failure}"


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


class Tree:
    """Builds rows from events, and applies folding and the filter to give `shown`."""

    def __init__(self) -> None:
        self.shown: list[Row] = []
        self.filter = ""
        self._rows: list[Row] = []
        self._steps: dict[tuple[int, int], StepRow] = {}  # by the step that delegated, or 0, and their own
        self._turn: TurnRow | None = None

    def apply(self, event: events.Event) -> None:
        if not isinstance(event, events.Delegated):
            self._take(event, event.seq, 0)
        elif (0, event.step) in self._steps and not isinstance(event.event, events.UserMessage):
            self._take(event.event, event.seq, event.step)
        self._update_totals(event)
        if self.filter:
            self._choose_rows()

    def set_filter(self, words: str) -> None:
        self.filter = words
        self._choose_rows()

    def fold(self, row: Row, folded: bool) -> None:
        row.folded = folded
        row.changed()
        self._choose_rows()

    def _take(self, event: events.OwnEvent, seq: int, owner: int) -> None:
        """Updates the rows for an event at `seq` in the main log. `owner` is the delegating step, or 0."""
        match event:
            case events.UserMessage(steering=False):
                self._turn = TurnRow(event)
                self._place(self._turn, None)
            case events.ModelResponse():
                self._add(ModelRow(seq, event), owner)
                for call in event.calls:
                    self._steps[owner, call.step] = StepRow(seq, call)
                    self._add(self._steps[owner, call.step], owner)
            case events.SideCall():
                self._add(ModelRow(seq, event), owner)
            case events.ApprovalRequested(kind="call") | events.ToolStarted() | events.ToolFinished():
                self._advance(event, owner)
            case _ if line := line_for(event, View.TRACE):
                self._add(NoteRow(seq, line), owner)

    def _add(self, row: Row, owner: int) -> None:
        self._place(row, self._steps[0, owner] if owner else self._turn)

    def _place(self, row: Row, parent: Row | None) -> None:
        row.parent = parent
        if parent:
            parent.has_rows = True
        is_shown = not any(above.folded for above in row.ancestors) and not self.filter
        for rows in (self._rows, self.shown) if is_shown else (self._rows,):
            at = len(rows)
            # Sub-agents that run side by side each keep their rows together.
            while row.is_nested and parent not in (rows[at - 1], rows[at - 1].parent):
                at -= 1
            rows.insert(at, row)

    def _advance(
        self, event: events.ApprovalRequested | events.ToolStarted | events.ToolFinished, owner: int
    ) -> None:
        if row := self._steps.get((owner, event.step)):
            row.title = event.title
            row.state = "waiting" if isinstance(event, events.ApprovalRequested) else "running"
            row.finished = event if isinstance(event, events.ToolFinished) else None
            row.changed()

    def _update_totals(self, event: events.Event) -> None:
        if self._turn is None:
            return
        if charge := events.charge_of(event):
            self._turn.charges.append(charge)
            if isinstance(event, events.Delegated) and (step := self._steps.get((0, event.step))):
                step.charges.append(charge)
                step.changed()
        elif isinstance(event, events.TurnEnded):
            self._turn.ended = event
        elif isinstance(event, events.TurnResumed):
            self._turn.ended = None
        self._turn.changed()

    def _choose_rows(self) -> None:
        """Recomputes `shown`. A filter also searches folded rows, and keeps each match's ancestors."""
        words, palette = self.filter.casefold().split(), palette_of(DARK.name)  # any will do
        if words:
            matches = [row for row in self._rows if all(word in row.words(palette) for word in words)]
            self.shown[:] = dict.fromkeys(row for match in matches for row in (*match.ancestors, match))
        else:
            self.shown[:] = [row for row in self._rows if not any(above.folded for above in row.ancestors)]
