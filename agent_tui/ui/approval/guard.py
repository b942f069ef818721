"""Tells an answer from typing."""

import time

QUIET_SECONDS = 1.0  # without a key, before one counts as an answer
READING_SECONDS = 0.6  # after an approval appears
WORD_SECONDS = 0.4  # a letter this soon after another is part of a word


class Guard:
    def __init__(self) -> None:
        self._last_key = self._shown = float("-inf")
        self.in_a_word = False

    def shown(self) -> None:
        self._shown = time.monotonic()

    def pressed(self) -> bool:
        """Notes a key, and says whether it came after a long enough pause."""
        was_quiet = self.seconds_left() == 0
        self.in_a_word = time.monotonic() - self._last_key < WORD_SECONDS
        self._last_key = time.monotonic()
        return was_quiet

    def seconds_left(self) -> float:
        ready_at = max(self._last_key + QUIET_SECONDS, self._shown + READING_SECONDS)
        return max(0.0, ready_at - time.monotonic())
