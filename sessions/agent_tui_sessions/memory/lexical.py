"""Search by words. The same memories and query always give the same result."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass

import apsw

from . import words
from .rows import Rows

MAX_TERMS = 32
# Ranking costs time for each row that matches, and a word that is in this many rows tells little.
MAX_ROWS = 4000
_MAX_STEM = 200
_of_thread = threading.local()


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
