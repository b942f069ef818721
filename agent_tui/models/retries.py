"""Decides whether, when and with which model a failed request is made again."""

import random
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .protocol import ModelError

MAX_ATTEMPTS = 8  # when there is no other model to move to
MAX_BAD_REPLIES = 4  # each of these is paid for, and waiting does not help
MAX_ADJUSTMENTS = 20  # each is a different request, and a refusal costs nothing
FAILURES_TO_OPEN = 3
OPEN_SECONDS = 300.0  # how long a failing model is left alone
MAX_BACKOFF = 30.0
MAX_RETRY_AFTER = 600.0
MAX_WAIT_WITH_FALLBACK = 30.0  # after a longer Retry-After, another model is used if one is ready

_FINAL = ("auth", "quota", "request", "filter", "overflow", "no_tools")
_BAD_REPLIES = ("empty", "generation")


class Retry(NamedTuple):
    """The model to ask next, after a delay in seconds."""

    model: str
    delay: float


class Retrier:
    """Decides on retries: backs off, and switches to a fallback while the main model keeps failing."""

    def __init__(self, models: Sequence[str], clock: Callable[[], float] = time.monotonic) -> None:
        self._models = list(dict.fromkeys(models))
        self._clock = clock
        self.reset()

    def reset(self) -> None:
        """Forgets all failures, and goes back to the main model."""
        self.current = self._models[0]
        self._open_until: dict[str, float] = {}
        self._given_up: set[str] = set()  # for this request, so that slow failures cannot cycle for ever
        self._failures = 0
        self._bad_replies = 0
        self._adjustments = 0

    def succeeded(self) -> None:
        """Records a success, and goes back to a preferred model if its pause is over."""
        self._open_until.pop(self.current, None)
        self._given_up.clear()
        self._move_to(self._ready()[0])

    def failed(self, error: ModelError) -> Retry | None:
        """Records a failure, and says how to retry. None means giving up."""
        if error.kind in _FINAL:
            return None
        if error.kind == "adjusted":
            self._adjustments += 1
            return Retry(self.current, 0.0) if self._adjustments <= MAX_ADJUSTMENTS else None
        self._failures += 1
        self._bad_replies += error.kind in _BAD_REPLIES
        wait = error.retry_after or 0.0
        others = [model for model in self._ready() if model != self.current]
        has_failed_before = self.current in self._open_until
        if others and (
            self._failures >= FAILURES_TO_OPEN or wait > MAX_WAIT_WITH_FALLBACK or has_failed_before
        ):
            self._open_until[self.current] = self._clock() + max(OPEN_SECONDS, wait)
            self._given_up.add(self.current)
            self._move_to(others[0])
            return Retry(self.current, 0.0)
        if self._failures >= MAX_ATTEMPTS or self._bad_replies >= MAX_BAD_REPLIES or wait > MAX_RETRY_AFTER:
            self.reset()
            return None
        return Retry(self.current, wait or self._backoff())

    def _ready(self) -> list[str]:
        now = self._clock()
        available = [model for model in self._models if self._open_until.get(model, now) <= now]
        return [model for model in available if model not in self._given_up]

    def _move_to(self, model: str) -> None:
        self.current = model
        self._failures = 0
        self._bad_replies = 0
        self._adjustments = 0

    def _backoff(self) -> float:
        return min(2.0 ** (self._failures - 2), MAX_BACKOFF) * random.uniform(0.75, 1.0)
