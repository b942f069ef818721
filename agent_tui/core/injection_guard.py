"""After likely prompt injection, calls that reach outside the sandbox ask until the user approves one.

The state is read from the log, so it holds after a restart and across sub-agents.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from agent_tui_sandboxes.rules.rule import Verdict
from agent_tui_sessions.events import ApprovalRequested, Decided, Event, Note, unwrapped

TOPIC = "injection"
_WHY = "Outside content that the agent has read looks like prompt injection, so the next outward call asks."


class InjectionGuard(ABC):
    """An extension that flags suspicious content by logging a note with the topic `TOPIC`."""

    @property
    @abstractmethod
    def session_events(self) -> Sequence[Event]:
        """The main agent's events, which include those of its sub-agents."""


def is_flag(event: Event) -> bool:
    note = unwrapped(event)
    return isinstance(note, Note) and note.topic == TOPIC


def guarded_verdict(verdict: Verdict, events: Sequence[Event]) -> Verdict:
    """Changes the verdict on an outward call to "ask" while a suspected injection is unresolved."""
    if verdict.action == "deny" or not _has_open_flag(events):
        return verdict
    why = f"{_WHY} {verdict.why}" if verdict.action == "ask" else _WHY
    return Verdict("ask", "prompt injection", why)


def _has_open_flag(events: Sequence[Event]) -> bool:
    approved = set()
    for event in reversed(events):
        if is_flag(event):
            return True
        if isinstance(event, Decided) and event.allowed and event.by == "user":
            approved.add(event.request)
        elif isinstance(event, ApprovalRequested) and event.seq in approved and event.why.startswith(_WHY):
            return False
    return False
