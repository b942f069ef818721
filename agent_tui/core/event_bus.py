"""Hands events and signals to every subscriber, in order."""

import asyncio
from collections.abc import AsyncIterator

from agent_tui_sessions.events import Event
from agent_tui_sessions.journal import Journal

from .signals import Notice, Signal

Item = Event | Signal


class EventBus:
    """Gives each subscriber a queue of its own, so that a slow one never holds up the agent."""

    def __init__(self) -> None:
        self._queues: list[asyncio.Queue[Item | None]] = []
        self._undelivered: list[Notice] = []  # notices from start-up, kept for the first subscriber
        self._closed = False

    def publish(self, item: Item) -> None:
        if not self._queues and isinstance(item, Notice):
            self._undelivered.append(item)
        for queue in self._queues:
            queue.put_nowait(item)

    def take_notices(self) -> list[Notice]:
        notices, self._undelivered = self._undelivered, []
        return notices

    def subscribe(self, journal: Journal, after_seq: int) -> AsyncIterator[Item]:
        """Subscribes at once, not at the first read, so nothing that happens in between is missed."""
        queue: asyncio.Queue[Item | None] = asyncio.Queue()
        backlog: list[Item] = [*journal.state.log[after_seq:], *self.take_notices()]
        self._queues.append(queue)
        if self._closed:
            queue.put_nowait(None)
        return self._read(backlog, queue)

    async def _read(self, backlog: list[Item], queue: asyncio.Queue[Item | None]) -> AsyncIterator[Item]:
        try:
            for stored in backlog:
                yield stored
            while (item := await queue.get()) is not None:
                yield item
        finally:
            self._queues.remove(queue)

    def close(self) -> None:
        self._closed = True
        for queue in self._queues:
            queue.put_nowait(None)
