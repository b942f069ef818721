"""A token bucket for each user."""

import time
from collections.abc import Callable

from .errors import Refusal

MINUTE = 60


class Rates:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._buckets: dict[str, tuple[float, float]] = {}  # tokens, and when; least recently used first

    def take(self, user: str, per_minute: int) -> None:
        now = self._clock()
        self._forget_full(now)
        tokens, then = self._buckets.pop(user, (per_minute, now))
        tokens = min(per_minute, tokens + (now - then) * per_minute / MINUTE)
        self._buckets[user] = (tokens - 1 if tokens >= 1 else tokens, now)
        if tokens < 1:
            wait = (1 - tokens) * MINUTE / per_minute
            raise Refusal("rate_limited", f"You may make {per_minute:,} requests a minute. Slow down.", wait)

    def _forget_full(self, now: float) -> None:
        while (oldest := next(iter(self._buckets), None)) and now - self._buckets[oldest][1] > MINUTE:
            del self._buckets[oldest]
