"""How signals are sent in a run's stream. The server and the client both take the wire names from here.

A class's name and docstring are part of the OpenAPI schema.
"""

from dataclasses import asdict
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter

from agent_tui.core import signals


class Thinking(BaseModel):
    """A model call has begun. Deltas of an earlier, failed try no longer count."""

    type: Literal["thinking"] = "thinking"
    model: str


class Delta(BaseModel):
    """The next piece of a reply. The `model_response` that follows holds all of it."""

    type: Literal["delta"] = "delta"
    kind: Literal["text", "reasoning"]
    text: str


class Output(BaseModel):
    """The next piece of a running command's output."""

    type: Literal["output"] = "output"
    step: int
    text: str


class Progress(BaseModel):
    """What is being waited for. Empty once the wait is over."""

    type: Literal["progress"] = "progress"
    text: str


class Notice(BaseModel):
    """A message for the user, such as a warning."""

    type: Literal["notice"] = "notice"
    text: str
    level: Literal["info", "warning", "error"]


SignalFrame = Thinking | Delta | Output | Progress | Notice

_FRAMES: dict[type[signals.Signal], type[SignalFrame]] = {
    signals.Thinking: Thinking,
    signals.Delta: Delta,
    signals.Output: Output,
    signals.Progress: Progress,
    signals.Notice: Notice,
}
_PARSERS: dict[str, TypeAdapter[signals.Signal]] = {
    frame.model_fields["type"].default: TypeAdapter(signal) for signal, frame in _FRAMES.items()
}


def frame_of(signal: signals.Signal) -> SignalFrame:
    return _FRAMES[type(signal)](**asdict(signal))


def parse_signal(frame: dict[str, Any]) -> signals.Signal | None:
    """Parses a frame as a signal. None if it is of another type. Raises `ValidationError`."""
    parser = _PARSERS.get(str(frame.get("type")))
    return parser.validate_python(frame) if parser else None
