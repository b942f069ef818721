import threading

import pytest

from agent_tui.telemetry import exporter
from tests.support.collector import collecting


@pytest.fixture
def collector(monkeypatch):
    """A collector that the OTEL variables point to. `shutdown()` waits for it even on a busy machine."""
    monkeypatch.setattr(exporter, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(exporter, "OWN_WORK_SECONDS", 600)
    with collecting() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector
        collector.answering.set()
        exporter.shutdown()
        for thread in threading.enumerate():  # or it would write to the next test's log
            if thread.name == "telemetry-exit":
                thread.join()
