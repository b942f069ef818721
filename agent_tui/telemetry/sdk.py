"""Hands spans to the OpenTelemetry SDK. Its global providers are left to whatever program embeds us."""

import os
import uuid
from collections.abc import Callable
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from agent_tui import __version__

from .collector import CollectorSession
from .environment import Parent, TelemetryConfig
from .metrics import Metrics
from .spans import Span

SCOPE = ("agent-tui", __version__, "https://opentelemetry.io/schemas/1.41.0")
# Sooner than the SDK's 5 s, so that even a short run knows by its end whether the collector answers.
_DELAY_MILLISECONDS = 1000
_BATCH = 128  # small enough for a request with content


class Pipeline(NamedTuple):
    """One signal's way out. `flush` and `close` wait for the collector; `abandon` ends the retries."""

    session: CollectorSession
    flush: Callable[[], object]
    close: Callable[[], object]
    abandon: Callable[[], object]


class _NextIds(IdGenerator):
    span: Span

    def generate_span_id(self) -> int:
        return int(self.span.span_id, 16)

    def generate_trace_id(self) -> int:
        return int(self.span.trace_id, 16)


class _Traces:
    def __init__(self, processor: SpanProcessor, resource: Resource, parent: Parent | None) -> None:
        self._ids = _NextIds()
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False, id_generator=self._ids)
        self._provider.add_span_processor(processor)
        self._tracer = self._provider.get_tracer(*SCOPE)
        self._parent = parent
        self._state = trace.TraceState.from_header([parent.state]) if parent and parent.state else None
        self._outside = self._context(*parent[:3], is_remote=True) if parent else Context()

    def record(self, span: Span) -> bool:
        """False if the sampler leaves out its trace."""
        # Children end before their parents, so each asks what the sampler will make of the first span.
        verdict = self._provider.sampler.should_sample(self._outside, int(span.trace_id, 16), span.name)
        if verdict.decision is not Decision.RECORD_AND_SAMPLE:
            return False
        self._ids.span = span
        is_first = span.parent_id == (self._parent and self._parent.span_id)
        made = self._tracer.start_span(
            span.name,
            self._outside if is_first else self._context(span.trace_id, span.parent_id or "", True),
            trace.SpanKind.CLIENT if span.operation == "chat" else trace.SpanKind.INTERNAL,
            span.attributes,
            start_time=_nanoseconds(span.start),
        )
        for span_event in span.events:
            made.add_event(span_event.name, span_event.attributes, _nanoseconds(span_event.at))
        if span.error:
            made.set_status(trace.StatusCode.ERROR, span.message or span.error)
        made.end(_nanoseconds(span.end))
        return True

    def _context(self, trace_id: str, span_id: str, sampled: bool, is_remote: bool = False) -> Context:
        flags = trace.TraceFlags(sampled)
        parent = trace.SpanContext(int(trace_id, 16), int(span_id, 16), is_remote, flags, self._state)
        return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


class Sender:
    """`record` is for one thread, and never waits: the SDK's own threads do the sending."""

    def __init__(self, config: TelemetryConfig) -> None:
        self.pipelines: list[Pipeline] = []
        resource = _resource()
        self._traces = self._open_traces(config.traces, resource, config.parent) if config.traces else None
        self._metrics = self._open_metrics(config.metrics, resource) if config.metrics else None

    def record(self, span: Span) -> bool:
        """Whether the span itself is on its way."""
        if self._metrics:
            self._metrics.record(span)
        return self._traces is not None and self._traces.record(span)

    def _open_traces(self, url: str, resource: Resource, parent: Parent | None) -> _Traces:
        session = CollectorSession(url)
        is_sized = _is_set("OTEL_BSP_MAX_EXPORT_BATCH_SIZE") or _is_set("OTEL_BSP_MAX_QUEUE_SIZE")
        exporter = OTLPSpanExporter(url, session=session)
        processor = BatchSpanProcessor(
            exporter,
            schedule_delay_millis=None if _is_set("OTEL_BSP_SCHEDULE_DELAY") else _DELAY_MILLISECONDS,
            max_export_batch_size=None if is_sized else _BATCH,
        )
        self.pipelines.append(Pipeline(session, processor.force_flush, processor.shutdown, exporter.shutdown))
        return _Traces(processor, resource, parent)

    def _open_metrics(self, url: str, resource: Resource) -> Metrics:
        session = CollectorSession(url)
        exporter = OTLPMetricExporter(url, session=session)
        reader = PeriodicExportingMetricReader(exporter)
        provider = MeterProvider([reader], resource, shutdown_on_exit=False)
        self.pipelines.append(Pipeline(session, lambda: None, provider.shutdown, exporter.shutdown))
        return Metrics(provider.get_meter(*SCOPE))


def _resource() -> Resource:
    """Each process counts from zero, so its metrics need an instance id to be told from another's."""
    ours = {
        "service.name": SCOPE[0],
        "service.version": __version__,
        "service.instance.id": str(uuid.uuid4()),
    }
    return Resource.create(ours).merge(OTELResourceDetector().detect())


def _is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


def _nanoseconds(at: float) -> int:
    return round(at * 1_000_000) * 1000
