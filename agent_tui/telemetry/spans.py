"""Spans as plain data.

Their ids are derived from the log, so every export of a session gives the same ones.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .environment import Parent

Attributes = dict[str, Any]
Operation = Literal["invoke_agent", "chat", "execute_tool", "approval", "compact", "check"]
OUTCOME = "agent_tui.outcome"


class SpanEvent(NamedTuple):
    """Something that happened at one moment within a span."""

    name: str
    at: float
    attributes: Attributes


def _digest(*parts: object) -> str:
    return hashlib.sha256("/".join(map(str, parts)).encode()).hexdigest()


def trace_id_of(session_id: str, seq: int, parent: Parent | None) -> str:
    """The parent's trace id, or one derived from the session and the `seq` of the trace's first event."""
    return parent.trace_id if parent else _digest(session_id, seq)[:32]


@dataclass
class Span:
    """One timed operation, independent of the SDK."""

    operation: Operation
    name: str
    session_id: str
    trace_id: str
    span_id: str
    parent_id: str | None
    start: float  # Unix time
    end: float
    attributes: Attributes = field(default_factory=dict)
    error: str | None = None  # the error's type, which contains no content
    message: str | None = None  # the error's text, set only if content is enabled
    events: list[SpanEvent] = field(default_factory=list)
    is_whole: bool = True  # False for a step or an approval that was still open when its turn stopped

    def child(self, operation: Operation, key: object, start: float, subject: str = "") -> "Span":
        """A new child span. `key` distinguishes it from its siblings. It never starts before its parent."""
        span_id = _digest(self.trace_id, self.span_id, self.session_id, operation, key)[:16]
        start = max(start, self.start)
        name = f"{operation} {subject}".strip()
        return Span(
            operation, name, self.session_id, self.trace_id, span_id, self.span_id or None, start, start
        )

    def ended(self, at: float, attributes: Attributes, error: str | None = None) -> "Span":
        self.end = max(at, self.end)
        self.error = error
        # Langfuse and Phoenix group traces by `session.id`.
        common = {
            "gen_ai.conversation.id": self.session_id,
            "session.id": self.session_id,
            "error.type": error,
        }
        given = common | self.attributes | attributes
        self.attributes = {name: value for name, value in given.items() if value is not None}
        return self

    def as_json(self) -> dict[str, Any]:
        same = ("trace_id", "span_id", "parent_id", "name", "start", "end", "error", "message", "attributes")
        events = [span_event._asdict() for span_event in self.events]
        return {"v": 1, "type": "span", **{name: getattr(self, name) for name in same}, "events": events}


def trace_root(session_id: str, seq: int, parent: Parent | None) -> Span:
    """A placeholder parent for a trace's first span. It is never sent."""
    trace_id = trace_id_of(session_id, seq, parent)
    return Span("invoke_agent", "", session_id, trace_id, parent.span_id if parent else "", None, 0.0, 0.0)
