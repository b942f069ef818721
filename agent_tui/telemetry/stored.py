"""The spans of a stored session, and their export."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from agent_tui.config.redaction import export_redactor
from agent_tui_sessions.events import Event
from agent_tui_sessions.store import SessionInfo

from .content import Content, NoContent
from .environment import Wishes
from .projection import Projection
from .spans import Span

if TYPE_CHECKING:
    from .sdk import Outlet

_SPANS_PER_REQUEST = 100  # fewer than fill a batch, so that each request is one whose answer we wait for


@dataclass
class Delivery:
    spans: int = 0
    trace_ids: list[str] = field(default_factory=list)
    failure: str | None = None


def spans_of(info: SessionInfo, events: Sequence[Event], wishes: Wishes) -> Iterator[Span]:
    content = Content(export_redactor(info.workspace).redact) if wishes.content else None
    projection = Projection(info, wishes.parent, content or NoContent())
    for event in events:
        yield from projection.feed(event)
    if info.status != "running":
        yield from projection.finish()


def send(spans: Iterable[Span], wishes: Wishes) -> Delivery:
    """Unlike a run, it waits for the collector, and stops at the first failure."""
    from .sdk import Sender

    sender = Sender(wishes)
    delivery = Delivery()
    rest = iter(spans)
    while not delivery.failure and (some := list(islice(rest, _SPANS_PER_REQUEST))):
        sent = [span for span in some if sender.record(span)]
        delivery.spans += len(sent)
        delivery.trace_ids = list(dict.fromkeys([*delivery.trace_ids, *(span.trace_id for span in sent)]))
        for outlet in sender.outlets:
            outlet.flush()
        delivery.failure = _failure(sender.outlets)
    for outlet in sender.outlets:
        outlet.close()
    delivery.failure = delivery.failure or _failure(sender.outlets)
    return delivery


def _failure(outlets: Sequence["Outlet"]) -> str | None:
    lines = (outlet.line for outlet in outlets if outlet.line.failure)
    return next((f"The collector at {line.host} {line.failure}." for line in lines), None)
