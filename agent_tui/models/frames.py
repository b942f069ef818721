"""The messages between a client and the model process. Only the new part of a conversation is sent.

Each is a tuple that starts with its kind and, except for "ready", the number of its request:

    to the process    ("complete", n, Increment, SharingTerms)   ("cancel", n)
    from it           ("ready", its process id)   ("text", "reasoning" or "arguments", n, str)
                      ("reply", n, Reply)   ("error", n, ModelError)   ("refused", n, None)

Both ends are the same code run by the same user (see `warm`), so the frames are pickles.
"""

import asyncio
import itertools
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .protocol import EmbeddingRequest, Message, Request

Frame = tuple[Any, ...]
_HEADER_BYTES = 4
MAX_CONVERSATIONS = 256
IDLE_SECONDS = 300


class SharingTerms(NamedTuple):
    """The keys and endpoint of a request. Clients share a process only if these are equal."""

    keys: dict[str, str]
    api_base: str | None
    is_private: bool  # a key was typed into this run


def packed(*frame: object) -> bytes:
    body = pickle.dumps(frame, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(_HEADER_BYTES) + body


def write_frame(writer: asyncio.StreamWriter, *frame: object) -> None:
    if not writer.is_closing():
        writer.write(packed(*frame))


async def read_frame(reader: asyncio.StreamReader) -> Frame | None:
    """Reads the next frame. None when the other end has gone."""
    try:
        size = int.from_bytes(await reader.readexactly(_HEADER_BYTES))
        frame: Frame = pickle.loads(await reader.readexactly(size))
    except (asyncio.IncompleteReadError, OSError):
        return None
    return frame


@dataclass(frozen=True)
class Increment:
    """A request with only those messages that the model process does not have yet."""

    request: Request | EmbeddingRequest  # with the new messages alone
    conversation: int | None = None  # None for a request that no other will extend
    forget: tuple[int, ...] = ()  # conversations that both ends drop


class IncrementTracker:
    """Remembers which messages a client has already sent, for each conversation."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._sent: dict[int, tuple[list[Message], float]] = {}  # the most recently used comes last

    @contextmanager
    def sending(self, request: Request | EmbeddingRequest) -> Iterator[Increment]:
        """Yields the part of the request to send, and then records it as sent, unless the block raises."""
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
        """The number and length of the conversation that these messages extend, if any.

        Messages are compared by identity, to tell equal conversations apart.
        """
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
