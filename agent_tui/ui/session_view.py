"""What the panes need of an engine, whether it runs in this process or behind a service."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Protocol

from agent_tui_sessions.state import State

if TYPE_CHECKING:
    from agent_tui.core.engine import StatusLine
    from agent_tui.core.event_bus import Item


class SessionView(Protocol):
    """It only tells. What the user does goes through a `Session`, which knows its kind of engine."""

    @property
    def id(self) -> str: ...

    @property
    def state(self) -> State: ...

    @property
    def busy(self) -> bool: ...

    @property
    def waiting(self) -> list[str]:
        """Messages that the model has yet to be given."""

    def status(self) -> "StatusLine": ...

    def subscribe(self, after_seq: int) -> AsyncIterator["Item"]:
        """An event is part of `state` by the time it comes out here."""

    async def close(self) -> None: ...
