"""A run on a service, as the panes see it: a copy of its log, kept current by its stream."""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from typing import get_args

from agent_tui.core.engine import StatusLine
from agent_tui.core.event_bus import Item
from agent_tui.core.signals import Output, Signal
from agent_tui.remote import Client, Connection, Run, ServiceError
from agent_tui_sandboxes.secrets.redaction import has_mark
from agent_tui_sessions.events import ApprovalRequested, Event, ToolFinished, UserMessage
from agent_tui_sessions.records import Mode
from agent_tui_sessions.state import State

KEPT_OUTPUT = 64_000  # characters of each running command


class AttachedRun:
    def __init__(self, client: Client, record: Run, log: list[Event], changed: Callable[[], None]) -> None:
        """`changed` is called when the record or the connection has."""
        self.client = client
        self.record = record
        self.state = State(map(_seen_from_here, log))
        self.connection = Connection(online=True)
        self.has_given_up = False
        self.waiting = [] if self.state.turn else [record.prompt]
        self.output: dict[int, str] = {}  # by step, as far as it came since attaching
        self._changed = changed

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def busy(self) -> bool:
        return self.record.active

    def status(self) -> StatusLine:
        configured = self.state.configured
        chosen = self.record.settings
        mode: Mode = next((mode for mode in get_args(Mode) if mode == chosen.get("mode")), "ask")
        sandbox = configured.sandbox if configured else ""
        return StatusLine(
            mode=configured.mode if configured else mode,
            sandbox=sandbox,
            sandbox_kind=sandbox,
            isolated=sandbox != "local",
            model=configured.model if configured else str(chosen.get("model") or "not started"),
            effort=str(chosen.get("effort") or ""),
            context=None,
            cost_usd=self.state.spent.cost_usd,
            estimated=self.state.spent.estimated,
            branch=self.record.branch,
        )

    async def subscribe(self, after_seq: int) -> AsyncIterator[Item]:
        """Goes on until the service refuses for good, as when the token is revoked."""
        updates = self.client.follow(self.id, after_seq, stay=True, patience=math.inf)
        try:
            async with aclosing(updates):
                async for update in updates:
                    if isinstance(update, Run):
                        self.record = update
                        self._changed()
                    elif isinstance(update, Connection):
                        self.connection = update
                        self._changed()
                    else:
                        self._take(update)
                        yield update
        except ServiceError as error:
            self.connection = Connection(online=False, problem=str(error))
            self.has_given_up = True
            self._changed()

    async def close(self) -> None:
        """Nothing is sent: the run goes on."""
        await self.client.close()

    def _take(self, item: Item) -> None:
        if not isinstance(item, Signal):
            self.state.apply(_seen_from_here(item))
        match item:
            case Output():
                self.output[item.step] = (self.output.get(item.step, "") + item.text)[-KEPT_OUTPUT:]
            case ToolFinished():
                self.output.pop(item.step, None)
            case UserMessage() if item.text not in self.waiting and has_mark(item.text):
                del self.waiting[:1]  # a secret was taken out of it
            case UserMessage():
                self.delivered(item.text)

    def delivered(self, text: str) -> None:
        with suppress(ValueError):  # it may be another client's
            self.waiting.remove(text)


def _seen_from_here(event: Event) -> Event:
    """The engine words this request for a user who sits at its machine."""
    if isinstance(event, ApprovalRequested) and event.on_host:
        return event.model_copy(update={"why": "This runs on the server, outside any sandbox."})
    return event
