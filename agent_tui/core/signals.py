"""Signals: what the engine publishes live, such as streamed text, and never stores in the log."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["info", "warning", "error"]


@dataclass(frozen=True, slots=True)
class Thinking:
    """A model call has begun. Discard whatever an earlier, failed try streamed."""

    model: str


@dataclass(frozen=True, slots=True)
class Delta:
    """The next piece of the reply. The `ModelResponse` that follows holds all of it."""

    kind: Literal["text", "reasoning"]
    text: str


@dataclass(frozen=True, slots=True)
class Output:
    """The next piece of a running command's output."""

    step: int
    text: str


@dataclass(frozen=True, slots=True)
class Progress:
    """What is being waited for, such as an image's download. Empty once the wait is over."""

    text: str


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the user should know and the model need not."""

    text: str
    level: Level = "warning"


Signal = Thinking | Delta | Output | Progress | Notice
