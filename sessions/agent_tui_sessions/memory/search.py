"""Searches memories by words, by meaning, and by both on one scale."""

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
    words: int  # of the query's, in the memory
    share: float  # of the query's weight, where rare words weigh more


def stems(text: str) -> list[str]:
    """As the index of a shelf's file cuts them. Every store goes by these, and so finds the same."""
    if not hasattr(_of_thread, "tokenizer"):
        _of_thread.tokenizer = apsw.Connection(":memory:").fts5_tokenizer(
            "porter", ["unicode61", "remove_diacritics", "2"]
        )
    found = _of_thread.tokenizer(
        text.encode(), apsw.FTS5_TOKENIZE_DOCUMENT, None, include_offsets=False, include_colocated=False
    )
    return [stem[:_MAX_STEM] for stem in found if stem]


class WordSearch:
    def __init__(self, rows: Rows, terms: list[str]) -> None:
        self._rows = rows
        # Of a long message, the start and the end say what it is about.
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
        """From the texts themselves, which is far quicker than looking each up in the index."""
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
    model: str
    vector: Vector


@dataclass(frozen=True)
class Hit:
    memory: Memory
    score: float
    matters: bool  # close enough to be brought up unasked


def search(memories: Memories, query: str, limit: int, meaning: QueryVector | None = None) -> list[Hit]:
    """Blocks. Memories without a vector yet are found by their words."""
    terms = words.terms(query)
    wanted = max(CANDIDATES, limit)
    hits = [
        hit
        for collection in memories.collections
        for hit in _search_collection(collection, terms, wanted, meaning)
    ]
    return sorted(hits, key=lambda hit: -hit.score)[:limit]


def _search_collection(
    collection: MemoryCollection, terms: list[str], limit: int, meaning: QueryVector | None
) -> list[Hit]:
    with collection.reading() as rows:
        by_words = WordSearch(rows, terms)
        order = by_words.best(limit)
        found = rows.select(f"WHERE id {sql_in(order)}")
        found.sort(key=lambda memory: order.index(number_of(memory.id)))
        near: dict[int, float] = {}
        if meaning:
            store = rows.vectors(meaning.model)
            near = store.similarities(meaning.vector, [memory.revision for memory in found])
            near |= store.nearest(meaning.vector, limit)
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
