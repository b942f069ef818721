"""Shares one local embedding model between a session and its sub-agents."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, ref

from agent_tui.core.event_bus import EventBus
from agent_tui.core.extension import Parts
from agent_tui.core.signals import Progress

if TYPE_CHECKING:
    from agent_tui.models.embeddings.protocol import Embedder

_shared: "WeakKeyDictionary[EventBus, Embedder]" = WeakKeyDictionary()


def local_embedder(parts: Parts) -> "Embedder":
    """The session's embedder, which starts on first use. Close it with `close_local_embedder`."""
    from agent_tui.models.embeddings.local import LocalEmbedder

    while parts.parent:
        parts = parts.parent
    weak_bus = ref(parts.bus)

    def show(text: str) -> None:
        if bus := weak_bus():
            bus.publish(Progress(text))

    return _shared.setdefault(parts.bus, LocalEmbedder(show))


async def close_local_embedder(parts: Parts) -> None:
    """Closes the session's embedder, if it has one. Does nothing for a sub-agent."""
    if embedder := _shared.get(parts.bus):
        await embedder.close()
