"""Sends the model process only those messages of a conversation that it does not have yet."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .protocol import EmbeddingRequest, Message, Request

MAX_CONVERSATIONS = 256
IDLE_SECONDS = 300


@dataclass(frozen=True)
class Increment:
    request: Request | EmbeddingRequest  # with the new messages alone
    conversation: int | None = None  # None for a request that no other will extend
    forget: tuple[int, ...] = ()  # conversations that both ends drop


class Increments:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._sent: dict[int, tuple[list[Message], float]] = {}  # the most recently used comes last

    @contextmanager
    def sending(self, request: Request | EmbeddingRequest) -> Iterator[Increment]:
        """If the body raises, nothing counts as sent."""
        if isinstance(request, EmbeddingRequest) or not request.tools or not request.messages:
            yield Increment(request)
            return
        messages = list(request.messages)
        number, known = self._continued(messages) or (next(self._numbers), 0)
        stale = self._stale(number)
        yield Increment(replace(request, messages=messages[known:]), number, stale)
        for old in (*stale, number):
            self._sent.pop(old, None)
        self._sent[number] = (messages, time.monotonic())

    def _continued(self, messages: list[Message]) -> tuple[int, int] | None:
        """A session passes the same objects again, which tells it from another with the same words."""
        for number, (sent, _) in reversed(self._sent.items()):
            known = len(sent)
            if known <= len(messages) and sent[-1] is messages[known - 1] and sent == messages[:known]:
                return number, known
        return None

    def _stale(self, current: int) -> tuple[int, ...]:
        others = [(number, used) for number, (_, used) in self._sent.items() if number != current]
        excess = len(others) + 1 - MAX_CONVERSATIONS
        oldest = time.monotonic() - IDLE_SECONDS
        return tuple(number for place, (number, used) in enumerate(others) if place < excess or used < oldest)
