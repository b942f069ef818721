"""A shelf of memories in PostgreSQL."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..postgres.store import PostgresStore
from .collection import Shelf
from .layout import shelf_name
from .lexical import stems
from .records import Scope
from .rows import Rows
from .vectors import VectorStore
from .vectors_part import PostgresVectors, ensure_vectors, has_vectors


class PostgresShelf(Shelf):
    def __init__(
        self, store: PostgresStore, profile: str, project: str | None, scrub: Callable[[str], str]
    ) -> None:
        super().__init__(project, scrub)
        self._store = store
        self._place = (profile, project)
        self._name = shelf_name(profile, project)

    def exists(self) -> bool:
        return self._store.has_shelf(*self._place)

    @contextmanager
    def opened(self) -> Iterator[Rows]:
        with self._store.transaction():
            self._store.query("SELECT set_config('agent_tui.shelf', ?, true)", self._name)
            yield _PostgresRows(self._store, self._name, self.scope)

    def drop_vectors(self, revisions: Sequence[int]) -> None:
        if has_vectors(self._store):
            self._store.execute(
                "DELETE FROM vectors WHERE shelf = ? AND id = ANY(?)", self._name, [*revisions]
            )


class _PostgresRows(Rows):
    def __init__(self, store: PostgresStore, name: str, scope: Scope) -> None:
        super().__init__(scope)
        self._store = store
        self._name = name

    def run(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        return [tuple(row.values()) for row in self._store.query(sql, *values)]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._store.transaction(alone=f"shelf {self._name}"):
            self._store.execute("INSERT INTO shelves (name) VALUES (?) ON CONFLICT DO NOTHING", self._name)
            yield

    def set_words(self, number: int, text: str) -> None:
        self.run("UPDATE memories SET words = ? WHERE id = ?", sorted(set(stems(text))), number)

    def drop_words(self, number: int) -> None:
        """They went with the row."""

    def count_with(self, term: str, limit: int) -> int:
        if not stems(term):
            return 0
        sql = "SELECT count(*) FROM (SELECT FROM memories WHERE words @> ?::text[] LIMIT ?) AS found"
        return int(self.value(sql, stems(term), limit))

    def best_with_any(self, weights: Mapping[str, float], limit: int) -> list[int]:
        score = " + ".join(["(words @> ?::text[])::int * ?"] * len(weights))
        sql = f"""
            SELECT id FROM memories WHERE words && ?::text[]
            ORDER BY {score} DESC, cardinality(words), id DESC LIMIT ?
        """
        pairs = (value for term, weight in weights.items() for value in (stems(term), weight))
        return [number for (number,) in self.run(sql, stems(" ".join(weights)), *pairs, limit)]

    def newest_with_all(self, terms: Sequence[str], limit: int) -> list[int]:
        sql = "SELECT id FROM memories WHERE words @> ?::text[] ORDER BY id DESC LIMIT ?"
        return [number for (number,) in self.run(sql, stems(" ".join(terms)), limit)]

    def vectors(self, model: str) -> VectorStore:
        return PostgresVectors(self._store, self._name, model)

    def check(self) -> None:
        """The server looks after its own files, but it may lack pgvector."""
        ensure_vectors(self._store)
