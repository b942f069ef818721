"""Runs an open session to its end, for the front ends that have no person at a prompt."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from .event_bus import Item

if TYPE_CHECKING:
    from .engine import Engine

Follower = Callable[[AsyncIterator[Item]], Coroutine[None, None, None]]


@asynccontextmanager
async def drive(engine: "Engine", *followers: Follower) -> AsyncIterator[None]:
    """Start the work inside the block. Leaving it waits for the turn to end, and closes the engine.

    Each follower reads the events and signals until then. One that fails cancels the turn, and its error
    is raised.
    """

    def cancel_if_failed(task: asyncio.Task[None]) -> None:
        if task.cancelled() or task.exception():
            engine.cancel()

    tasks = [asyncio.create_task(follow(engine.subscribe(engine.state.seq))) for follow in followers]
    for task in tasks:
        task.add_done_callback(cancel_if_failed)
    try:
        yield
        await engine.wait()
    finally:
        try:
            await engine.close()
        finally:
            await asyncio.gather(*tasks)
