"""The spans of a stored session, and their export."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from agent_tui.config.redaction import export_redactor
from agent_tui_sessions.events import Event
from agent_tui_sessions.store import SessionInfo

from .content import Content, NoContent
from .environment import TelemetryConfig
from .projection import Projection
from .spans import Span

if TYPE_CHECKING:
    from .sdk import Pipeline

_SPANS_PER_REQUEST = 100  # less than a batch, so that only `flush` sends and its failure is seen


@dataclass
class Delivery:
    """What `send` has sent, and why it stopped if it failed."""

    spans: int = 0
    trace_ids: list[str] = field(default_factory=list)
    failure: str | None = None


def spans_of(info: SessionInfo, events: Sequence[Event], config: TelemetryConfig) -> Iterator[Span]:
    content = Content(export_redactor(info.workspace).redact) if config.content else None
    projection = Projection(info, config.parent, content or NoContent())
    for event in events:
        yield from projection.feed(event)
    if info.status != "running":
        yield from projection.finish()


def send(spans: Iterable[Span], config: TelemetryConfig) -> Delivery:
    """Sends the spans, waiting for the collector. Stops at the first failure."""
    from .sdk import Sender

    sender = Sender(config)
    delivery = Delivery()
    rest = iter(spans)
    while not delivery.failure and (some := list(islice(rest, _SPANS_PER_REQUEST))):
        sent = [span for span in some if sender.record(span)]
        delivery.spans += len(sent)
        delivery.trace_ids = list(dict.fromkeys([*delivery.trace_ids, *(span.trace_id for span in sent)]))
        for pipeline in sender.pipelines:
            pipeline.flush()
        delivery.failure = _failure(sender.pipelines)
    for pipeline in sender.pipelines:
        pipeline.close()
    delivery.failure = delivery.failure or _failure(sender.pipelines)
    return delivery


def _failure(pipelines: Sequence["Pipeline"]) -> str | None:
    sessions = (pipeline.session for pipeline in pipelines if pipeline.session.failure)
    return next((f"The collector at {session.host} {session.failure}." for session in sessions), None)
