"""Passes on what a run's engine publishes: to those who follow the run, and to its host's log."""

import asyncio
import logging
from collections.abc import AsyncIterator

from agent_tui.core.engine import Engine
from agent_tui.core.event_bus import Item
from agent_tui.core.extension import Extension
from agent_tui.core.signals import Notice, Progress
from agent_tui.util.text import one_line
from agent_tui_sessions.events import BaseEvent

from .event_relay import Passed, Relay

_OPENED = Progress("")  # follows the notices of the engine's opening


def relay_run(engine: Engine, relay: Relay, warning: str | None) -> asyncio.Task[None]:
    """Call it once the engine is open. The task ends when that closes.

    Notices of the opening, like `warning`, are about the host's setup. Only its operator can act on them.
    """
    items = engine.subscribe(engine.state.seq)
    engine.extension(Extension).parts.feed.publish(_OPENED)
    relay.changed(engine.id)  # opening may have logged something
    if warning:
        _tell_operator(engine.id, Notice(warning))
    return asyncio.create_task(_pass_on(items, relay, engine.id, engine.state.seq))


async def _pass_on(items: AsyncIterator[Item], relay: Relay, run_id: str, seq: int) -> None:
    is_open = False
    async for item in items:
        if isinstance(item, Notice):
            _tell_operator(run_id, item)
        if isinstance(item, BaseEvent):
            seq = item.seq
        if is_open:
            relay.publish(run_id, Passed(item, seq))
        is_open = is_open or item is _OPENED


def _tell_operator(run_id: str, notice: Notice) -> None:
    """No notice is stored, and a run of the queue may have no follower."""
    if notice.level != "info":
        logging.getLogger(__name__).warning("Run %s: %s", run_id, one_line(notice.text, 1000))
