"""Search by words, in FTS5. The same memories and query always give the same result."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass

import apsw

from . import words

MAX_TERMS = 32
# Ranking costs time for each row that matches, and a word that is in this many rows tells little.
MAX_ROWS = 4000
_TOKENIZER = "porter unicode61 remove_diacritics 2"  # as in the schema


@dataclass(frozen=True)
class Overlap:
    words: int  # of the query's, in the memory
    share: float  # of the query's weight, where rare words weigh more


class WordSearch:
    def __init__(self, db: apsw.Connection, terms: list[str]) -> None:
        self._db = db
        # Of a long message, the start and the end say what it is about.
        half = MAX_TERMS // 2
        chosen = terms if len(terms) <= MAX_TERMS else terms[:half] + terms[-half:]
        self._counts = {phrase: self._count(phrase) for phrase in (f'"{term}"' for term in chosen)}

    def best(self, limit: int) -> list[int]:
        present = sorted(filter(self._counts.__getitem__, self._counts), key=self._counts.__getitem__)
        rare = []
        rows = 0
        for phrase in present:
            rows += self._counts[phrase]
            if rows <= MAX_ROWS:
                rare.append(phrase)
        found = self._ids(" OR ".join(rare), "rank, rowid DESC", limit) if rare else []
        if len(rare) < len(present):
            found += self._ids(" AND ".join(present), "rowid DESC", limit)
        if present and not found:
            found = self._ids(present[0], "rowid DESC", limit)
        return list(dict.fromkeys(found))

    def overlaps(self, texts: Mapping[int, str]) -> dict[int, Overlap]:
        """In a small index of their own, which is far quicker than looking each up in the large one."""
        total = self._db.execute("SELECT count(*) FROM memories").get
        weights = {phrase: math.log(2 + total / max(count, 1)) for phrase, count in self._counts.items()}
        shared: dict[int, list[float]] = {number: [] for number in texts}
        with closing(apsw.Connection(":memory:")) as few:
            few.execute(f"CREATE VIRTUAL TABLE few USING fts5 (words, tokenize = '{_TOKENIZER}')")
            with few:
                rows = ((number, words.indexed(text)) for number, text in texts.items())
                few.executemany("INSERT INTO few (rowid, words) VALUES (?, ?)", rows)
            for phrase, weight in weights.items():
                for (number,) in few.execute("SELECT rowid FROM few WHERE few MATCH ?", [phrase]):
                    shared[number].append(weight)
        whole = sum(weights.values()) or 1
        return {number: Overlap(len(found), sum(found) / whole) for number, found in shared.items()}

    def _count(self, phrase: str) -> int:
        sql = "SELECT count(*) FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT ?)"
        return int(self._db.execute(sql, [phrase, MAX_ROWS + 1]).get)

    def _ids(self, expression: str, order: str, limit: int) -> list[int]:
        sql = f"SELECT rowid FROM search WHERE search MATCH ? ORDER BY {order} LIMIT ?"
        return [number for (number,) in self._db.execute(sql, [expression, limit])]
