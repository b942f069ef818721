from typing import get_args

from agent_tui.core.signals import Delta, Notice, Output, Progress, Signal, Thinking
from agent_tui.remote.signal_frames import frame_of, parse_signal


def test_every_signal_keeps_its_wire_name_and_arrives_unchanged():
    signals = {
        "thinking": Thinking("m"),
        "delta": Delta("text", "a"),
        "output": Output(1, "b"),
        "progress": Progress("c"),
        "notice": Notice("d", "error"),
    }
    assert set(map(type, signals.values())) == set(get_args(Signal))
    for name, signal in signals.items():
        frame = frame_of(signal).model_dump()
        assert (frame["type"], parse_signal(frame)) == (name, signal)
