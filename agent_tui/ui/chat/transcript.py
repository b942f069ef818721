"""The chat widget, and the transcript that builds its entries from events and signals."""

import re

from textual.events import Click

from agent_tui.core import signals
from agent_tui.ui.widgets.pager import Pager
from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_tokens
from agent_tui_sessions import events
from agent_tui_sessions.records import Answer

from ..step_labels import WARNING_TOPICS, display_of
from .agent_cards import CheckCard, SubAgentCard, card_for
from .cards import CommandCard, ToolCard
from .entries import Aside, Entry, Question, Reasoning, Remark, Reply

_ENDINGS = {
    "interrupted": ("Interrupted.", "info"),
    "limit": ("A limit was reached.", "warning"),
    "check_failed": ("The check still fails.", "warning"),
    "failed": ("The turn failed.", "error"),
}
# Notes to the model that explain what it does next. The others are in the trace only.
_ASIDES = {
    "recall": "Recalled",
    "objection": "Sent back",
    "limit": "Told the model",
    "loop": "Told the model",
    "injection": "Warning",
}
_CUT_SHORT = {
    "length": "The reply reached the output limit.",
    "content_filter": "The provider stopped the reply.",
}


class Transcript:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.expanded = False
        self._cards: dict[int, ToolCard] = {}  # of the steps that are running
        self._asked: dict[int, events.ApprovalRequested] = {}  # by step, until it has a card
        self._answers: dict[int, Answer] = {}
        self._reasoning: Reasoning | None = None
        self._reply: Reply | None = None
        self._commands: list[CommandCard] = []  # run with `!`; their notes are still to come

    @property
    def runs_a_command(self) -> bool:
        return any(card.running for card in self._commands)

    def clear(self) -> None:
        self.entries.clear()
        self._cards.clear()
        self._asked.clear()
        self._answers.clear()
        self._reasoning = self._reply = None
        self._commands.clear()

    def add(self, entry: Entry) -> None:
        previous = self.entries[-1] if self.entries else None
        entry.spaced = not (type(entry) is ToolCard and isinstance(previous, ToolCard) and previous.is_brief)
        entry.expanded = self.expanded
        self.entries.append(entry)

    def add_command(self, command: str) -> CommandCard:
        card = CommandCard(command)
        card.running = True
        self._commands.append(card)
        self.add(card)
        return card

    def expand_all(self, expanded: bool) -> None:
        self.expanded = expanded
        for entry in self.entries:
            entry.expand(expanded)

    def apply(self, item: events.Event | signals.Signal) -> None:
        match item:
            case signals.Delta():
                self._stream(item)
            case signals.Output() if item.step in self._cards:
                self._cards[item.step].append(item.text)
            case signals.Thinking() | events.ModelFailed():
                self._drop_stream()
            case events.ModelResponse():
                self._respond(item)
            case events.UserMessage():
                self.add(Question(item.text, [file.name for file in item.attachments], item.steering))
            case events.Note():
                self._note(item)
            case events.Checked():
                self.add(CheckCard(item))
            case _:
                self._follow_step(item)
        if remark := _remark(item):
            self.add(remark)

    def _stream(self, delta: signals.Delta) -> None:
        if delta.kind == "reasoning":
            self._open_reasoning().append(delta.text)
        else:
            self._open_reply().append(delta.text)

    def _open_reasoning(self) -> Reasoning:
        if self._reasoning is None:
            self._reasoning = Reasoning()
            self.add(self._reasoning)
        return self._reasoning

    def _open_reply(self) -> Reply:
        if self._reply is None:
            self._reply = Reply()
            self.add(self._reply)
        return self._reply

    def _respond(self, response: events.ModelResponse) -> None:
        """The streamed entries stay where they are, so a view that is scrolled up does not move."""
        if response.reasoning.strip():
            self._open_reasoning().finish(response.reasoning)
            self._reasoning = None
        if response.text.strip():
            self._open_reply().finish(response.text)
            self._reply = None
        self._drop_stream()

    def _drop_stream(self) -> None:
        for entry in filter(None, (self._reasoning, self._reply)):
            self.entries.remove(entry)
        self._reasoning = self._reply = None

    def _follow_step(self, item: events.Event | signals.Signal) -> None:
        match item:
            case events.ToolStarted() | events.ToolFinished():
                self._advance(item)
            case events.ApprovalRequested(kind="call"):
                self._asked[item.step] = item
            case events.Decided() if item.answer and item.step in self._asked:
                self._answers[item.step] = item.answer
            case events.Delegated() if isinstance(card := self._cards.get(item.step), SubAgentCard):
                card.follow(item.event)

    def _advance(self, event: events.ToolStarted | events.ToolFinished) -> None:
        finished = event if isinstance(event, events.ToolFinished) else None
        if display_of(event.tool).card == "plan" and (finished is None or finished.outcome == "ok"):
            return  # it has a pane of its own
        if event.step not in self._cards:
            card = self._cards[event.step] = card_for(event.tool, event.title)
            card.request = self._asked.pop(event.step, None)
            card.answer = self._answers.pop(event.step, None)
            self.add(card)
        if finished:
            self._cards.pop(event.step).finish(finished)

    def _note(self, note: events.Note) -> None:
        if note.topic == "user_shell":
            self._note_command(note.text)
        elif note.topic in _ASIDES and not (note.topic == "objection" and self._has_just_checked):
            self.add(Aside(_ASIDES[note.topic], _gist(note), note.topic in WARNING_TOPICS))

    @property
    def _has_just_checked(self) -> bool:
        latest = next((entry for entry in reversed(self.entries) if not isinstance(entry, Remark)), None)
        return isinstance(latest, CheckCard)

    def _note_command(self, text: str) -> None:
        _, _, run = text.partition("\n$ ")
        shown = next((card for card in self._commands if card.output and run.endswith(card.output)), None)
        if shown:
            self._commands.remove(shown)
        else:
            command, _, output = run.partition("\n")
            self.add(CommandCard(command, output))


def _remark(item: events.Event | signals.Signal) -> Remark | None:
    match item:
        case signals.Notice():
            return Remark(item.text, item.level)
        case events.ModelResponse() if item.finish in _CUT_SHORT:
            return Remark(_CUT_SHORT[item.finish], "warning")
        case events.ModelFailed():
            return _failure(item)
        case events.TurnEnded():
            return _ending(item)
        case events.Note(topic="sandbox"):
            return Remark(item.text)
        case events.Rewound():
            return Remark("The conversation was rewound to here.")
        case events.Restored():
            return _restored(item)
        case events.Compacted():
            sizes = f"{format_tokens(item.tokens_before)} to {format_tokens(item.tokens_after)}"
            return Remark(f"The context was compacted from {sizes} tokens.")
        case events.Decided() if item.answer and item.answer.always:
            rules = ", ".join(item.granted) or f"the like of {item.subject}"
            return Remark(f"Allowed for this {item.answer.always}: {one_line(rules)}")
    return None


def _failure(event: events.ModelFailed) -> Remark | None:
    """A plain retry is shown only while it lasts. One that changes the request or the model stays."""
    if event.retry_model not in (None, event.model):
        return Remark(f"{event.model} failed ({event.kind}). Going on with {event.retry_model}.", "warning")
    return Remark(event.message, "warning") if event.kind == "adjusted" and event.retry_model else None


def _ending(event: events.TurnEnded) -> Remark | None:
    if event.status in _ENDINGS:
        text, level = _ENDINGS[event.status]
        return Remark(text if event.status == "interrupted" else event.error or text, level)
    return Remark(event.warning, "warning") if event.warning else None


def _restored(event: events.Restored) -> Remark:
    paths = one_line(", ".join(change.path for change in event.changes))
    outcome = f"{counted(len(event.changes), 'file')} restored ({paths})" if paths else "no file changed"
    lines = [f"{event.kind.capitalize()}: {outcome}.", *(f"Left alone: {it}" for it in event.conflicts)]
    if event.pending:
        lines.append(f"It is not finished: /{event.kind} tries those files again.")
    if event.unsure:
        unsure = one_line(", ".join(event.unsure))
        lines.append(f"May have been your own changes: {unsure}. /redo PATH brings one back.")
    return Remark("\n".join(lines), "warning" if event.conflicts else "info")


def _gist(note: events.Note) -> str:
    """An aside has one line. Of a recall that is the memories themselves; the trace has their sources."""
    memories = re.findall(r'\): (".*")$', note.text, re.MULTILINE) if note.topic == "recall" else []
    return " ".join(memories) or note.text


class Chat(Pager):
    def __init__(self) -> None:
        super().__init__(follow=True)
        self.transcript = Transcript()
        self.blocks = self.transcript.entries

    def toggle_expanded(self) -> None:
        self.transcript.expand_all(not self.transcript.expanded)
        self.redraw()

    def on_click(self, event: Click) -> None:
        # Textual would select the widget's whole content on a double click.
        event.prevent_default()
        index = self.block_at(event)
        if index is not None and not self.text_selection:
            entry = self.transcript.entries[index]
            entry.expand(not entry.expanded)
            self.redraw()
