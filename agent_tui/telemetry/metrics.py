"""Metrics, taken from finished spans before any sampling."""

from opentelemetry.metrics import Meter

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


class Metrics:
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
