"""Builds the trace's rows from events, and knows which of them are shown."""

from agent_tui.core.event_text import View, line_for
from agent_tui.ui.themes import DARK, palette_of
from agent_tui_sessions import events

from .rows import ModelRow, NoteRow, Row, StepRow, TurnRow


class Tree:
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
        self._sum_up(event)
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
        """`seq` is the event's place in the main log."""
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

    def _sum_up(self, event: events.Event) -> None:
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
        """A filter looks inside folded rows too, and keeps each match under those that it belongs to."""
        words, palette = self.filter.casefold().split(), palette_of(DARK.name)  # any will do
        if words:
            matches = [row for row in self._rows if all(word in row.words(palette) for word in words)]
            self.shown[:] = dict.fromkeys(row for match in matches for row in (*match.ancestors, match))
        else:
            self.shown[:] = [row for row in self._rows if not any(above.folded for above in row.ancestors)]
