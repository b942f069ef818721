"""Searches memories by words and by embeddings, and combines both into one score."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass

import apsw

from . import words
from .collection import MemoryCollection, Rows, number_of, sql_in
from .memories import Memories
from .records import Memory
from .vectors import Vector

MAX_TERMS = 32
# Ranking costs time for each row that matches, and a word that is in this many rows tells little.
MAX_ROWS = 4000
_MAX_STEM = 200
_of_thread = threading.local()
CANDIDATES = 20
# Cosine similarities, as the local model gives them: unrelated sentences are near 0.
RELATED = 0.2
RELEVANT = 0.35
_WEIGHT_OF_WORDS = 0.3


@dataclass(frozen=True)
class Overlap:
    """How much of a query's words a memory contains."""

    words: int  # how many
    share: float  # of the query's weight, where rare words weigh more


def stems(text: str) -> list[str]:
    """Stems the words as SQLite's index does. PostgreSQL uses these too, so both find the same memories."""
    if not hasattr(_of_thread, "tokenizer"):
        _of_thread.tokenizer = apsw.Connection(":memory:").fts5_tokenizer(
            "porter", ["unicode61", "remove_diacritics", "2"]
        )
    found = _of_thread.tokenizer(
        text.encode(), apsw.FTS5_TOKENIZE_DOCUMENT, None, include_offsets=False, include_colocated=False
    )
    return [stem[:_MAX_STEM] for stem in found if stem]


class WordSearch:
    """A keyword search in one collection, in which rare words weigh more."""

    def __init__(self, rows: Rows, terms: list[str]) -> None:
        self._rows = rows
        # Of a long query, keep the start and the end, which usually name its topic.
        half = MAX_TERMS // 2
        chosen = terms if len(terms) <= MAX_TERMS else terms[:half] + terms[-half:]
        self._counts = {term: rows.count_with(term, MAX_ROWS + 1) for term in chosen}
        total = rows.count()
        self._weights = {term: math.log(2 + total / max(count, 1)) for term, count in self._counts.items()}

    def best(self, limit: int) -> list[int]:
        present = sorted(filter(self._counts.__getitem__, self._counts), key=self._counts.__getitem__)
        rare = {}
        rows = 0
        for term in present:
            rows += self._counts[term]
            if rows <= MAX_ROWS:
                rare[term] = self._weights[term]
        found = self._rows.best_with_any(rare, limit) if rare else []
        if len(rare) < len(present):
            found += self._rows.newest_with_all(present, limit)
        if present and not found:
            found = self._rows.newest_with_all(present[:1], limit)
        return list(dict.fromkeys(found))

    def overlaps(self, texts: Mapping[int, str]) -> dict[int, Overlap]:
        """How much of the query each of these texts contains, by memory number.

        Computed from the texts, which is far quicker than a look-up in the index for each.
        """
        wanted = [(set(stems(term)), weight) for term, weight in self._weights.items()]
        whole = sum(self._weights.values()) or 1
        overlaps = {}
        for number, text in texts.items():
            own = set(stems(words.indexed(text)))
            shared = [weight for parts, weight in wanted if parts and parts <= own]
            overlaps[number] = Overlap(len(shared), sum(shared) / whole)
        return overlaps


@dataclass(frozen=True)
class QueryVector:
    """A query's embedding, and the model that made it."""

    model: str
    vector: Vector


@dataclass(frozen=True)
class Hit:
    """A memory that matches a query."""

    memory: Memory
    score: float
    matters: bool  # relevant enough to be recalled automatically


def search(memories: Memories, query: str, limit: int, query_vector: QueryVector | None = None) -> list[Hit]:
    """The best matches, best first. Memories that have no vector yet match by words alone. Blocking."""
    terms = words.terms(query)
    wanted = max(CANDIDATES, limit)
    hits = [
        hit
        for collection in memories.collections
        for hit in _search_collection(collection, terms, wanted, query_vector)
    ]
    return sorted(hits, key=lambda hit: -hit.score)[:limit]


def _search_collection(
    collection: MemoryCollection, terms: list[str], limit: int, query_vector: QueryVector | None
) -> list[Hit]:
    with collection.reading() as rows:
        by_words = WordSearch(rows, terms)
        order = by_words.best(limit)
        found = rows.select(f"WHERE id {sql_in(order)}")
        found.sort(key=lambda memory: order.index(number_of(memory.id)))
        near: dict[int, float] = {}
        if query_vector:
            store = rows.vectors(query_vector.model)
            near = store.similarities(query_vector.vector, [memory.revision for memory in found])
            near |= store.nearest(query_vector.vector, limit)
            found += rows.select(f"WHERE revision {sql_in(near)} ORDER BY revision")
        distinct = {number_of(memory.id): memory for memory in found}
        overlaps = by_words.overlaps({number: memory.text for number, memory in distinct.items()})
    asked = min(len(terms), MAX_TERMS)
    return [
        _hit(memory, overlaps[number], near.get(memory.revision), asked)
        for number, memory in distinct.items()
        if overlaps[number].words or near.get(memory.revision, 0) >= RELATED
    ]


def _hit(memory: Memory, overlap: Overlap, similarity: float | None, asked: int) -> Hit:
    shorter = min(asked, len(words.terms(memory.text)))
    shares_words = overlap.words >= max(2, shorter / 4) or 0 < overlap.words == asked
    if similarity is None:
        return Hit(memory, overlap.share, shares_words)
    matters = similarity >= RELEVANT or (shares_words and similarity >= RELATED)
    return Hit(memory, similarity + _WEIGHT_OF_WORDS * overlap.share, matters)
