"""Turns a session's events into spans, one event at a time, whether they are live or stored.

A turn is one trace. One that is resumed, perhaps days later and under another CI job, starts another.
"""

from collections.abc import Iterator

from agent_tui.reports.totals import begins_work
from agent_tui_sessions.events import Charged, Compacted, Configured, Event, TurnResumed
from agent_tui_sessions.store import SessionInfo

from . import attributes
from .agents import Agent, ModelCalls
from .content import NoContent
from .environment import Parent
from .spans import Attributes, Span, outside


class Projection:
    def __init__(self, info: SessionInfo, parent: Parent | None, content: NoContent) -> None:
        self._info = info
        self._parent = parent
        self._agent = Agent(attributes.AGENT, content)
        self._between_turns = ModelCalls(content)  # as for /compact
        self._held: list[Event] = []  # such as the answer to a paused call, which belongs to what follows
        self._settings: Attributes = {}
        self._turn = 0

    def feed(self, event: Event) -> list[Span]:
        """The spans that this event ends. What a fork has copied is its parent's to tell."""
        spans = list(self._follow(event))
        copied = self._info.fork_seq or 0
        if event.seq == copied:
            self.finish()
        return spans if event.seq > copied else []

    def finish(self) -> list[Span]:
        """Ends what is open, for a log whose writer is gone."""
        self._held.clear()
        return [*self._between_turns.close(), *self._agent.close(attributes.CRASHED)]

    def _follow(self, event: Event) -> Iterator[Span]:
        if isinstance(event, Configured):
            self._settings = {"agent_tui.mode": event.mode, "agent_tui.sandbox": event.sandbox}
        elif begins_work(event):
            held = list(self._held)
            yield from self.finish()
            self._open(event)
            for each in (*held, event):
                yield from self._agent.feed(each)
        elif self._agent.is_at_work:
            yield from self._agent.feed(event)
        elif isinstance(event, Charged | Compacted):
            yield from self._between_turns.feed(self._outside(event), event)
        else:
            self._held.append(event)

    def _open(self, event: Event) -> None:
        is_resumed = isinstance(event, TurnResumed)
        self._turn += not is_resumed
        facts = {
            "agent_tui.turn": self._turn,
            "agent_tui.resumed": is_resumed,
            "agent_tui.forked_from": self._info.parent_id,
        }
        self._agent.open(self._outside(event), event, self._settings | facts)

    def _outside(self, event: Event) -> Span:
        return outside(self._info.id, event.seq, self._parent)
