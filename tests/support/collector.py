"""An OTLP/HTTP collector on loopback that keeps what it is sent."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def _plain(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.statuses = {}  # by path; 200 otherwise
        self.answering = threading.Event()  # clear it, and requests hang
        self.answering.set()

    def handle_error(self, request, client_address):
        """A client may have left while its request hung."""

    @property
    def sent(self):
        return b"".join(request.body for request in self.requests)

    def _bodies(self, signal):
        return [request.body for request in self.requests if request.path.endswith(signal)]

    @property
    def spans(self):
        return [
            SimpleNamespace(
                name=span.name,
                trace_id=span.trace_id.hex(),
                span_id=span.span_id.hex(),
                parent_id=span.parent_span_id.hex() or None,
                attributes=_plain(span.attributes),
                resource=_plain(batch.resource.attributes),
                scope=scope.scope.name,
                raw=span,
            )
            for body in self._bodies("traces")
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]

    def points(self, name):
        """The attributes and data of each point in the last export."""
        (batch,) = ExportMetricsServiceRequest.FromString(self._bodies("metrics")[-1]).resource_metrics
        metrics = [metric for scope in batch.scope_metrics for metric in scope.metrics if metric.name == name]
        points = (
            point for metric in metrics for point in getattr(metric, metric.WhichOneof("data")).data_points
        )
        return [(_plain(point.attributes), point) for point in points]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self.server.answering.wait()
        self.send_response(self.server.statuses.get(self.path, 200))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def collecting():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield collector
        finally:
            collector.answering.set()
            collector.shutdown()
