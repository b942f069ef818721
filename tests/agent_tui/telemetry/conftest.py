import threading

import pytest

from agent_tui.telemetry import background
from tests.support.collector import collecting


@pytest.fixture
def collector(monkeypatch):
    """The environment names it. `background.shutdown()` waits until it has everything, however busy we are."""
    monkeypatch.setattr(background, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(background, "OWN_WORK_SECONDS", 600)
    with collecting() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector
        collector.answering.set()
        background.shutdown()
        for thread in threading.enumerate():  # else its last words would go to the next test's log
            if thread.name == "telemetry-exit":
                thread.join()
