import threading

import pytest

from agent_tui.telemetry import exporter
from tests.support.collector import collecting


@pytest.fixture
def collector(monkeypatch):
    """The environment names it. `shutdown()` waits until it has everything, however busy we are."""
    monkeypatch.setattr(exporter, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(exporter, "OWN_WORK_SECONDS", 600)
    with collecting() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector
        collector.answering.set()
        exporter.shutdown()
        for thread in threading.enumerate():  # else its last words would go to the next test's log
            if thread.name == "telemetry-exit":
                thread.join()
