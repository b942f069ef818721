"""Short ways to fill and search a memory."""

from agent_tui_sessions.memory import memories as indexing
from agent_tui_sessions.memory.records import Draft
from agent_tui_sessions.memory.search import search


def add(memories, *texts, **details):
    return [memories.project.add(Draft(text, **details)) for text in texts]


def found(memories, query, meaning=None):
    return [hit.memory.text for hit in search(memories, query, 5, meaning)]


async def index(memories, embedder):
    await indexing.embed_missing(memories, embedder.name, embedder.embed, lambda done, total: None)
