"""Prometheus metrics. No label holds a user, a run or anything else that a client chooses."""

import time
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_tui.runs.records import RunStatus

_METHODS = ("GET", "POST", "HEAD", "OPTIONS")


class Metrics:
    """The counters and histograms that /metrics shows."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "agent_tui_requests", "Requests answered", ("method", "route", "status"), registry=registry
        )
        self.request_seconds = Histogram(
            "agent_tui_request_seconds", "Time until the answer began", ("route",), registry=registry
        )
        self.streams = Gauge("agent_tui_streams", "Open event streams", registry=registry)
        self.events = Counter("agent_tui_events_sent", "Stored events sent on streams", registry=registry)
        self.delivery_seconds = Histogram(
            "agent_tui_event_delivery_seconds", "From logging a new event to sending it", registry=registry
        )
        self._runs = Gauge("agent_tui_runs", "Runs in the ledger", ("status",), registry=registry)

    def text(self, runs: Mapping[RunStatus, int]) -> bytes:
        for status, count in runs.items():
            self._runs.labels(status).set(count)
        return generate_latest(self._registry)


class MetricsMiddleware:
    """Counts and times requests."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        async def measure(message: Message) -> None:
            if message["type"].endswith("response.start") or message["type"] == "websocket.accept":
                method = scope.get("method", "GET")
                route = getattr(scope.get("route"), "path", "") or "none"
                status = message.get("status", 101)
                self._metrics.requests.labels(method if method in _METHODS else "other", route, status).inc()
                self._metrics.request_seconds.labels(route).observe(time.monotonic() - began)
            await send(message)

        await self._app(scope, receive, measure)
