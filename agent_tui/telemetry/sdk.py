"""Sends spans and metrics with the OpenTelemetry SDK. It leaves the SDK's global providers untouched."""

import os
import ssl
import time
import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.metrics import Meter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from requests.adapters import HTTPAdapter

from agent_tui import __version__
from agent_tui_sandboxes.network.certificates import tls_context

from .environment import Parent, TelemetryConfig
from .spans import OUTCOME, Attributes, Operation, Span

_MODEL = ("gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.request.model")
# The conventions' own buckets, and wider ones for what may take an hour.
_TOKEN_BUCKETS = [4**power for power in range(14)]
_CALL_BUCKETS = [0.01 * 2**power for power in range(14)]
_LONG_BUCKETS = [0.01 * 2**power for power in range(20)]
_DURATIONS: dict[Operation, tuple[str, str, tuple[str, ...]]] = {
    "chat": ("gen_ai.client.operation.duration", "model calls", _MODEL),
    "invoke_agent": (
        "agent_tui.turn.duration",
        "turns, and sub-agents' work",
        ("gen_ai.agent.name", OUTCOME),
    ),
    "execute_tool": ("agent_tui.step.duration", "tool calls", ("gen_ai.tool.name", OUTCOME)),
    "approval": ("agent_tui.approval.duration", "waits for approval", ("gen_ai.tool.name", OUTCOME)),
    "compact": ("agent_tui.compaction.duration", "compactions", ("agent_tui.compaction.kind", OUTCOME)),
    "check": ("agent_tui.check.duration", "checks", (OUTCOME,)),
}
_RETRIED = (429, 502, 503, 504)
_DOWN_SECONDS = 10  # as long as the exporter goes on trying one batch
SCOPE = ("agent-tui", __version__, "https://opentelemetry.io/schemas/1.41.0")
# Sooner than the SDK's 5 s, so that even a short run knows by its end whether the collector answers.
_DELAY_MILLISECONDS = 1000
_BATCH = 128  # small enough for a request with content


class Metrics:
    """Records metrics from finished spans, before any sampling."""

    def __init__(self, meter: Meter) -> None:
        self._durations = {
            operation: meter.create_histogram(
                name,
                "s",
                f"Duration of {what}",
                explicit_bucket_boundaries_advisory=_CALL_BUCKETS if operation == "chat" else _LONG_BUCKETS,
            )
            for operation, (name, what, _) in _DURATIONS.items()
        }
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            "Tokens of model calls",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._cached = meter.create_counter("agent_tui.cached_tokens", "{token}", "Input read from a cache")
        self._cost = meter.create_counter("agent_tui.cost", "{USD}", "Cost of model calls with a known price")
        self._unpriced = meter.create_counter("agent_tui.unpriced_calls", "{call}", "Calls of unknown price")
        self._retries = meter.create_counter(
            "agent_tui.retries", "{retry}", "Model calls that were tried again"
        )
        self._errors = meter.create_counter("agent_tui.errors", "{error}", "Spans that ended in an error")

    def record(self, span: Span) -> None:
        if not span.is_whole:
            return
        seconds = span.attributes.get("agent_tui.approval.waited", span.end - span.start)
        labels = _picked(span, *_DURATIONS[span.operation][2], "error.type")
        self._durations[span.operation].record(seconds, labels)
        if span.error:
            self._errors.add(1, {"agent_tui.operation": span.operation, "error.type": span.error})
        if "agent_tui.retry.delay" in span.attributes:
            self._retries.add(1, labels)
        if "gen_ai.usage.input_tokens" in span.attributes:
            self._record_usage(span.attributes, _picked(span, *_MODEL))

    def _record_usage(self, usage: Attributes, labels: Attributes) -> None:
        for kind in ("input", "output"):
            self._tokens.record(usage[f"gen_ai.usage.{kind}_tokens"], labels | {"gen_ai.token.type": kind})
        self._cached.add(usage["gen_ai.usage.cache_read.input_tokens"], labels)
        if "gen_ai.usage.cost" in usage:
            self._cost.add(usage["gen_ai.usage.cost"], labels)
        else:
            self._unpriced.add(1, labels)


def _picked(span: Span, *names: str) -> Attributes:
    return {name: span.attributes[name] for name in names if name in span.attributes}


class _TlsAdapter(HTTPAdapter):
    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, pool | {"ssl_context": self._context}

    @cached_property
    def _context(self) -> ssl.SSLContext:
        return tls_context()


class CollectorSession(requests.Session):
    """The HTTP session for traces or for metrics.

    It tracks failures, so that exit need not wait for a dead collector.
    """

    def __init__(self, url: str) -> None:
        super().__init__()
        self.mount("https://", _TlsAdapter())
        self.host = urlsplit(url).netloc.rpartition("@")[2]
        self.failure: str | None = None  # of the latest request
        self._requested_at: float | None = None
        self._down_at: float | None = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        self._requested_at = time.monotonic()
        try:
            response = super().request(*arguments, **options)
        except OSError as error:
            self._note(_explained(error), is_down=True)
            raise
        failure = None if response.ok else f"answered with HTTP status {response.status_code}"
        self._note(failure, is_down=response.status_code in _RETRIED)
        return response

    def is_down(self, patience: float) -> bool:
        """Whether a request has just failed, or has been waiting for `patience` seconds."""
        now, requested_at, down_at = time.monotonic(), self._requested_at, self._down_at
        return bool(
            (requested_at and now - requested_at > patience) or (down_at and now - down_at < _DOWN_SECONDS)
        )

    def _note(self, failure: str | None, is_down: bool) -> None:
        self.failure = failure
        self._down_at = time.monotonic() if is_down else None
        self._requested_at = None


def _explained(error: OSError) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "has a certificate that is not trusted, or does not speak TLS"
    return "did not answer in time" if isinstance(error, requests.Timeout) else "cannot be reached"


class Pipeline(NamedTuple):
    """The export of traces or of metrics.

    `flush` and `close` wait for the collector; `abandon` stops retries.
    """

    session: CollectorSession
    flush: Callable[[], object]
    close: Callable[[], object]
    abandon: Callable[[], object]


class _NextIds(IdGenerator):
    """Makes the SDK use our span's ids instead of random ones."""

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
        """Passes a span to the SDK. Returns False if the sampler leaves out its trace."""
        # Children end before their parents, so each asks the sampler for the root span's decision.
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
    """Passes spans to the SDK.

    Call `record` from one thread; it never blocks, as the SDK sends in the background.
    """

    def __init__(self, config: TelemetryConfig) -> None:
        self.pipelines: list[Pipeline] = []
        resource = _resource()
        self._traces = self._open_traces(config.traces, resource, config.parent) if config.traces else None
        self._metrics = self._open_metrics(config.metrics, resource) if config.metrics else None

    def record(self, span: Span) -> bool:
        """Records a span. Returns whether it will be sent, rather than only counted in metrics."""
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
    """Describes this process to the collector. The instance id keeps its counters apart from others'."""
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
