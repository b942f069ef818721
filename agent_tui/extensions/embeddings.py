"""The local embedding model, of which a session and its sub-agents share one process."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, ref

from agent_tui.core.event_bus import EventBus
from agent_tui.core.extension import Parts
from agent_tui.core.signals import Progress

if TYPE_CHECKING:
    from agent_tui.models.embeddings.protocol import Embedder

_shared: "WeakKeyDictionary[EventBus, Embedder]" = WeakKeyDictionary()


def local_embedder(parts: Parts) -> "Embedder":
    """Instant. The session closes it with `close_local_embedder`."""
    from agent_tui.models.embeddings.local import LocalEmbedder

    while parts.parent:
        parts = parts.parent
    weak_feed = ref(parts.bus)

    def show(text: str) -> None:
        if bus := weak_feed():
            bus.publish(Progress(text))

    return _shared.setdefault(parts.bus, LocalEmbedder(show))


async def close_local_embedder(parts: Parts) -> None:
    """Does nothing for a sub-agent."""
    if embedder := _shared.get(parts.bus):
        await embedder.close()
