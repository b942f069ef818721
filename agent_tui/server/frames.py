"""What a stream carries besides stored events. None of these has a `seq`, and none is sent again."""

from dataclasses import asdict
from typing import Annotated, Literal

from pydantic import BaseModel, Field, RootModel

from agent_tui.core import signals
from agent_tui_sessions.events import Event

from .schemas import Run

EndReason = Literal["finished", "shutdown", "unauthorized"]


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
    type: Literal["notice"] = "notice"
    text: str
    level: Literal["info", "warning", "error"]


class RunChanged(BaseModel):
    """Follows the events that were already stored, and each change of the status."""

    type: Literal["run"] = "run"
    run: Run


class Heartbeat(BaseModel):
    type: Literal["heartbeat"] = "heartbeat"


class End(BaseModel):
    """The last frame. After `shutdown`, connect again."""

    type: Literal["end"] = "end"
    reason: EndReason


Transient = Thinking | Delta | Output | Progress | Notice
AnyFrame = Event | Transient | RunChanged | Heartbeat | End


class Frame(RootModel[Annotated[AnyFrame, Field(discriminator="type")]]):
    """One message of a stream. Pass over types that you do not know."""


_OF_SIGNALS: dict[type, type[Transient]] = {
    signals.Thinking: Thinking,
    signals.Delta: Delta,
    signals.Output: Output,
    signals.Progress: Progress,
    signals.Notice: Notice,
}


def of_signal(signal: signals.Signal) -> Transient:
    return _OF_SIGNALS[type(signal)](**asdict(signal))
