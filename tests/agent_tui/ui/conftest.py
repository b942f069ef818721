import pytest

from agent_tui.ui.approval import controls


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    """The guard's own time, which passes only when a test says so."""
    clock = Clock()
    monkeypatch.setattr(controls, "time", clock)
    return clock
