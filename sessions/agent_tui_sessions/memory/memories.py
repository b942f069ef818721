"""The memories that one project can see, and the job that embeds new ones."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence

from ..store import NO_LIMIT, Store
from .collection import PREFIXES, MemoryCollection, sql_in, unknown_memory
from .records import DECISIONS, Change, Memory, Scope
from .vectors import Vector, VectorStore

BATCH = 64
# Later rounds embed the memories that were saved during the earlier ones.
_ROUNDS = 3
Embed = Callable[[Sequence[str]], Awaitable[list[Vector]]]


class Memories:
    """A project's collection together with the user-wide one. Every method blocks."""

    def __init__(self, store: Store, profile: str, project: str, scrub: Callable[[str], str]) -> None:
        self.project = store.shelf(profile, project, scrub)
        self.user = store.shelf(profile, None, scrub)
        self.scrub = scrub

    @property
    def collections(self) -> list[MemoryCollection]:
        """The collections that have ever held a memory."""
        return [collection for collection in (self.project, self.user) if collection.exists()]

    def is_empty(self) -> bool:
        return not any(collection.select("LIMIT 1") for collection in self.collections)

    def collection(self, scope: Scope) -> MemoryCollection:
        return self.user if scope == "user" else self.project

    def collection_of(self, memory_id: str) -> MemoryCollection:
        for scope, prefix in PREFIXES.items():
            if re.fullmatch(prefix + "[1-9][0-9]{0,15}", memory_id):
                return self.collection(scope)
        raise unknown_memory(memory_id)

    def get(self, memory_id: str) -> Memory:
        return self.collection_of(memory_id).get(memory_id)

    def newest(self, limit: int = -1) -> list[Memory]:
        clause = "ORDER BY updated DESC, id DESC LIMIT ?"
        limit = NO_LIMIT if limit < 0 else limit
        found = [memory for collection in self.collections for memory in collection.select(clause, limit)]
        found.sort(key=lambda memory: -memory.updated)
        return found[:limit]

    def forget(self, ids: Sequence[str]) -> int:
        """Deletes these memories and returns how many. Raises, deleting none, if an id has never existed."""
        known = {change.memory for change in self.history()}
        for memory_id in ids:
            if memory_id not in known:
                raise unknown_memory(memory_id)
        return sum(
            collection.forget([it for it in ids if self.collection_of(it) is collection])
            for collection in self.collections
        )

    def history(self, memory_id: str | None = None) -> list[Change]:
        collections = self.collections if memory_id is None else [self.collection_of(memory_id)]
        changes = [change for collection in collections for change in collection.history(memory_id)]
        if memory_id is not None and not changes:
            raise unknown_memory(memory_id)
        return sorted(changes, key=lambda change: change.at)


def needs_embeddings(memories: Memories, model: str) -> bool:
    """Whether to start the embedding model.

    Automatically saved decisions alone do not justify it. Blocking.
    """
    clause = f"WHERE origin NOT IN ({', '.join('?' * len(DECISIONS))}) LIMIT 1"
    for collection in memories.collections:
        with collection.reading() as rows:
            if rows.select(clause, *DECISIONS) or rows.vectors(model).extent()[0]:
                return True
    return False


async def embed_missing(
    memories: Memories, model: str, embed: Embed, on_progress: Callable[[int, int], None]
) -> None:
    """Embeds the memories that have no vector. `on_progress` gets the number done and the total."""
    for collection in memories.collections:
        for _ in range(_ROUNDS):
            store, missing = await asyncio.to_thread(_compare, collection, model)
            if not missing:
                break
            for start in range(0, len(missing), BATCH):
                on_progress(start, len(missing))
                await _embed_batch(collection, store, missing[start : start + BATCH], embed)


async def _embed_batch(
    collection: MemoryCollection, store: VectorStore, revisions: list[int], embed: Embed
) -> None:
    if batch := await asyncio.to_thread(collection.select, f"WHERE revision {sql_in(revisions)}"):
        vectors = await embed([memory.text for memory in batch])
        made = {memory.revision: vector for memory, vector in zip(batch, vectors, strict=True)}
        await asyncio.to_thread(store.add, made)


def _compare(collection: MemoryCollection, model: str) -> tuple[VectorStore, list[int]]:
    """Deletes outdated vectors. Returns the vector store and the revisions to embed, newest first."""
    sql = "SELECT (SELECT count(*) FROM memories), (SELECT coalesce(max(revision), 0) FROM memories) AS last"
    with collection.reading() as rows:
        store = rows.vectors(model)
        if store.extent() == rows.run(sql)[0]:
            return store, []
        # Read in this order, so that a vector which another process adds meanwhile is not removed.
        embedded = store.ids()
        current = {revision for (revision,) in rows.run("SELECT revision FROM memories")}
    store.remove(embedded - current)
    return store, sorted(current - embedded, reverse=True)
