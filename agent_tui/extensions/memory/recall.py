"""The note that brings memories into the conversation."""

from collections.abc import Sequence

from agent_tui_sessions.events import Compacted, Decided, Event, Note, ToolFinished
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.memory.records import DECISIONS, Memory

from .query_knowledge import QueryKnowledge
from .save_knowledge import SaveKnowledge
from .wording import MATERIAL, listed

TOPIC = "recall"


def note(memories: Sequence[Memory]) -> str:
    """Ids and sources come first, as the trace shows only the start."""
    return f"{listed(memories)}\nRecalled from memory. {MATERIAL}"


def not_in_context(memories: Sequence[Memory], journal: Journal) -> list[Memory]:
    events = _since(journal.state.events, "summary")
    shown = [event.text for event in events if isinstance(event, Note) and event.topic == TOPIC]
    shown += [
        event.text
        for event in _since(events, "mask")
        if isinstance(event, ToolFinished) and event.tool == QueryKnowledge.tool_name
    ]

    def is_known(memory: Memory) -> bool:
        began_here = not memory.stale and any(_gave(event, memory) for event in events)
        return began_here or any(listed([memory]) in text for text in shown)

    return [memory for memory in memories if not is_known(memory)]


def _gave(event: Event, memory: Memory) -> bool:
    """Its session's id would not tell: the model has not seen what the user or a sub-agent saved there."""
    if isinstance(event, ToolFinished) and event.tool == SaveKnowledge.tool_name:
        opening = event.text.partition(".")[0]
        return event.outcome == "ok" and opening.endswith(f" {memory.id}") and event.at >= memory.updated
    if isinstance(event, Decided) and event.answer and memory.origin in DECISIONS:
        reason = event.answer.reason.strip()
        return bool(reason) and reason in memory.text and event.at <= memory.updated
    return False


def _since(events: Sequence[Event], kind: str) -> list[Event]:
    """Those that no compaction of this kind has touched."""
    cuts = (event.upto_seq for event in events if isinstance(event, Compacted) and event.kind == kind)
    cut = max(cuts, default=0)
    return [event for event in events if event.seq > cut]
