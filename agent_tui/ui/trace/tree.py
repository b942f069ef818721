"""Builds the trace's rows from events, and knows which of them are shown."""

from agent_tui.formats import counted, format_seconds, format_tokens
from agent_tui.ui.themes import current_palette
from agent_tui_sessions import events

from .rows import ModelRow, NoteRow, Row, StepRow, TurnRow


class Tree:
    def __init__(self) -> None:
        self.shown: list[Row] = []
        self.filter = ""
        self._rows: list[Row] = []
        self._steps: dict[int, StepRow] = {}
        self._turn: TurnRow | None = None

    def apply(self, event: events.Event) -> None:
        match event:
            case events.UserMessage(steering=False):
                self._turn = TurnRow(event)
                self._add(self._turn)
            case events.ModelResponse():
                self._add(ModelRow(event))
                for call in event.calls:
                    self._steps[call.step] = StepRow(event.seq, call)
                    self._add(self._steps[call.step])
            case events.SideCall():
                self._add(ModelRow(event))
            case events.ApprovalRequested(kind="call") | events.ToolStarted() | events.ToolFinished():
                self._advance(event)
            case _ if note := _note(event):
                self._add(note)
        self._sum_up(event)
        if self.filter:
            self._choose_rows()

    def set_filter(self, words: str) -> None:
        self.filter = words
        self._choose_rows()

    def fold(self, turn: TurnRow, folded: bool) -> None:
        turn.folded = folded
        turn.changed()
        self._choose_rows()

    def _add(self, row: Row) -> None:
        self._rows.append(row)
        if not (self._turn and self._turn.folded):
            self.shown.append(row)

    def _advance(self, event: events.ApprovalRequested | events.ToolStarted | events.ToolFinished) -> None:
        if row := self._steps.get(event.step):
            row.title = event.title
            row.state = "waiting" if isinstance(event, events.ApprovalRequested) else "running"
            row.finished = event if isinstance(event, events.ToolFinished) else None
            row.changed()

    def _sum_up(self, event: events.Event) -> None:
        if self._turn is None:
            return
        if isinstance(event, events.Charged):
            self._turn.charges.append(event.charge)
        elif isinstance(event, events.TurnEnded):
            self._turn.ended = event
        elif isinstance(event, events.TurnResumed):
            self._turn.ended = None
        self._turn.changed()

    def _choose_rows(self) -> None:
        """A filter looks inside folded turns too, and keeps each match under its turn."""
        words, palette = self.filter.casefold().split(), current_palette()
        shown: list[Row] = []
        turn: TurnRow | None = None
        heading: list[Row] = []
        for row in self._rows:
            if isinstance(row, TurnRow):
                turn, heading = row, [row]
            if all(word in row.words(palette) for word in words) and (
                words or row is turn or not (turn and turn.folded)
            ):
                shown += heading if row is turn else [*heading, row]
                heading = []
        self.shown[:] = shown


def _note(event: events.Event) -> NoteRow | None:
    match event:
        case events.UserMessage():
            return NoteRow(event.seq, f"↳ {event.text}")
        case events.ModelFailed():
            label = "model failed" if event.retry_in is None else "retry"
            return NoteRow(event.seq, f"{label}: {event.kind}", format_seconds(event.seconds), warning=True)
        case events.Compacted():
            sizes = f"{format_tokens(event.tokens_before)}→{format_tokens(event.tokens_after)}"
            return NoteRow(event.seq, f"compaction: {event.kind}", sizes)
        case events.Routed():
            return NoteRow(event.seq, f"route: {event.category} → {event.model}", event.effort or "")
        case events.Note(topic="recall" | "objection"):
            return NoteRow(event.seq, f"{event.topic}: {event.text}", warning=event.topic == "objection")
        case events.Restored():
            return NoteRow(event.seq, event.kind, counted(len(event.changes), "file"))
        case events.ApprovalRequested():
            return NoteRow(event.seq, f"{event.kind}: {event.title}", "asked", warning=True)
    return None
