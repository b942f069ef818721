"""Brings a model's vectors into step with the memories. It can stop anywhere and go on later."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from .collection import Shelf
from .memories import Memories
from .records import DECISIONS
from .rows import among
from .vectors import Vector, VectorStore

BATCH = 64
# A second round takes in what was saved during the first.
_ROUNDS = 3

Embed = Callable[[Sequence[str]], Awaitable[list[Vector]]]


def is_wanted(memories: Memories, model: str) -> bool:
    """Blocks. The user's decisions alone, which are kept unasked, are no reason to start a model."""
    clause = f"WHERE origin NOT IN ({', '.join('?' * len(DECISIONS))}) LIMIT 1"
    for shelf in memories.shelves:
        with shelf.reading() as rows:
            if rows.select(clause, *DECISIONS) or rows.vectors(model).extent()[0]:
                return True
    return False


async def catch_up(
    memories: Memories, model: str, embed: Embed, on_progress: Callable[[int, int], None]
) -> None:
    """`on_progress` gets how many of a shelf's missing vectors are made, and how many there are."""
    for shelf in memories.shelves:
        for _ in range(_ROUNDS):
            store, missing = await asyncio.to_thread(_compare, shelf, model)
            if not missing:
                break
            for start in range(0, len(missing), BATCH):
                on_progress(start, len(missing))
                await _embed_batch(shelf, store, missing[start : start + BATCH], embed)


async def _embed_batch(shelf: Shelf, store: VectorStore, revisions: list[int], embed: Embed) -> None:
    if batch := await asyncio.to_thread(shelf.select, f"WHERE revision {among(revisions)}"):
        vectors = await embed([memory.text for memory in batch])
        made = {memory.revision: vector for memory, vector in zip(batch, vectors, strict=True)}
        await asyncio.to_thread(store.add, made)


def _compare(shelf: Shelf, model: str) -> tuple[VectorStore, list[int]]:
    """Drops the vectors of texts that are gone, and lists the revisions that have none, newest first."""
    sql = "SELECT (SELECT count(*) FROM memories), (SELECT coalesce(max(revision), 0) FROM memories) AS last"
    with shelf.reading() as rows:
        store = rows.vectors(model)
        if store.extent() == rows.run(sql)[0]:
            return store, []
        # In this order, so that what another process adds meanwhile is not taken for a leftover.
        embedded = store.ids()
        current = {revision for (revision,) in rows.run("SELECT revision FROM memories")}
    store.remove(embedded - current)
    return store, sorted(current - embedded, reverse=True)
