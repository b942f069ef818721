"""Follows a run's server-sent events, and reconnects without losing or repeating any."""

import asyncio
import json
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic import ValidationError

from agent_tui.core.signals import Signal
from agent_tui_sandboxes.util import clock
from agent_tui_sessions.events import Event, Note, parse_event

from .records import Connection, Run
from .signal_frames import parse_signal
from .transport import MAX_BYTES, ServiceError, Transport, Unreachable

Update = Event | Signal | Run | Connection
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 8.0


def event_of(fields: dict[str, Any], seq: int) -> Event:
    """Parses an event. One of an unknown type becomes a `Note`, so that the log has no gap."""
    if fields.get("seq") != seq:
        raise ServiceError(f"The service left out event {seq} of the run.", "strange")
    try:
        return parse_event(json.dumps(fields))
    except ValidationError:
        return Note(seq=seq, topic="unknown", text=f"This version cannot read a {fields.get('type')} event.")


class Stream:
    """One subscription to a run, across reconnections."""

    def __init__(self, transport: Transport, path: str, after: int, stay: bool) -> None:
        self._transport = transport
        self._path = path
        self._seq = after
        self._stay = stay

    async def follow(self, patience: float) -> AsyncGenerator[Update, None]:
        """Yields the run's updates. After a lost connection, tries to reconnect for `patience` seconds."""
        lost_at: float | None = None
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                async with aclosing(self._connection()) as updates:
                    async for update in updates:
                        if lost_at is not None:
                            lost_at = None
                            pause = FIRST_PAUSE_SECONDS
                            yield Connection(online=True)
                        yield update
                return
            except ServiceError as error:
                lost_at = lost_at or clock.now()
                if not error.may_pass or clock.now() - lost_at >= patience:
                    raise
                # Jitter keeps clients from all reconnecting at once after a restart.
                wait = max(pause * random.uniform(0.75, 1), min(error.retry_after, 60))
                yield Connection(online=False, problem=str(error), retry_in=wait)
            await asyncio.sleep(wait)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    async def _connection(self) -> AsyncGenerator[Update, None]:
        """Yields the updates of one connection. Raises if that ends before the run has finished."""
        async with aclosing(self._frames()) as frames:
            async for frame in frames:
                if frame.get("type") != "end":
                    if (update := self._update(frame)) is not None:
                        yield update
                elif frame.get("reason") == "finished":
                    return
                elif frame.get("reason") == "unauthorized":
                    raise ServiceError("The token has expired or was revoked.", "unauthorized", 401)
        raise Unreachable("The service closed the connection.")

    async def _frames(self) -> AsyncGenerator[dict[str, Any], None]:
        query = {"after": self._seq, "stay": self._stay}
        async with self._transport.open("GET", self._path, params=query) as response:
            if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
                raise self._transport.unexpected_response("it sent no stream of events")
            # httpx's `aiter_lines` also splits at U+2028 and the like, which JSON may contain.
            pending = bytearray()
            async for chunk in response.aiter_bytes():
                pending += chunk
                if len(pending) > MAX_BYTES:
                    raise self._transport.unexpected_response("an event of its stream has no end")
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        if line.startswith(b"data:"):
                            yield self._frame(line.removeprefix(b"data:"))

    def _frame(self, data: bytearray) -> dict[str, Any]:
        try:
            frame = json.loads(data)
        except (ValueError, RecursionError):
            frame = None
        if not isinstance(frame, dict):
            raise self._transport.unexpected_response("an event of its stream was not understood")
        return frame

    def _update(self, frame: dict[str, Any]) -> Update | None:
        """Parses a frame. None for a heartbeat, or a frame that this version does not know."""
        if "seq" in frame:
            event = event_of(frame, self._seq + 1)
            self._seq += 1
            return event
        try:
            if frame.get("type") == "run":
                return Run.model_validate(frame.get("run"))
            return parse_signal(frame)
        except ValidationError:
            return None
