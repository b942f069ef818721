"""Hybrid search: the best by words and the best by meaning, put on one scale."""

from dataclasses import dataclass

from . import words
from .collection import Shelf
from .lexical import MAX_TERMS, Overlap, WordSearch
from .memories import Memories
from .records import Memory
from .rows import among, number_of
from .vectors import Vector

CANDIDATES = 20
# Cosine similarities, as the local model gives them: unrelated sentences are near 0.
RELATED = 0.2
RELEVANT = 0.35
_WEIGHT_OF_WORDS = 0.3


@dataclass(frozen=True)
class Meaning:
    model: str
    vector: Vector


@dataclass(frozen=True)
class Hit:
    memory: Memory
    score: float
    matters: bool  # close enough to be brought up unasked


def search(memories: Memories, query: str, limit: int, meaning: Meaning | None = None) -> list[Hit]:
    """Blocks. Memories without a vector yet are found by their words."""
    terms = words.terms(query)
    wanted = max(CANDIDATES, limit)
    hits = [hit for shelf in memories.shelves for hit in _search_shelf(shelf, terms, wanted, meaning)]
    return sorted(hits, key=lambda hit: -hit.score)[:limit]


def _search_shelf(shelf: Shelf, terms: list[str], limit: int, meaning: Meaning | None) -> list[Hit]:
    with shelf.reading() as rows:
        by_words = WordSearch(rows, terms)
        order = by_words.best(limit)
        found = rows.select(f"WHERE id {among(order)}")
        found.sort(key=lambda memory: order.index(number_of(memory.id)))
        near: dict[int, float] = {}
        if meaning:
            store = rows.vectors(meaning.model)
            near = store.similarities(meaning.vector, [memory.revision for memory in found])
            near |= store.nearest(meaning.vector, limit)
            found += rows.select(f"WHERE revision {among(near)} ORDER BY revision")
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
