"""A collection of memories in PostgreSQL, with its vectors in pgvector."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..errors import ConnectionLost, StoreError
from ..postgres import schema
from ..store import NO_LIMIT, Store
from .collection import MemoryCollection, Rows
from .layout import collection_name
from .records import Scope
from .search import stems
from .vectors import Vector, VectorStore

_OWN = "FROM vectors WHERE shelf = ? AND model = ?"


def has_vectors(store: Store) -> bool:
    """Whether the table of vectors exists. It is made on first use, so the rest works without pgvector."""
    if not store.query("SELECT 1 FROM parts WHERE name = ?", "vectors"):
        return False
    store.ensure_tables("vectors", schema.VECTORS)
    return True


def ensure_vectors(store: Store) -> None:
    if has_vectors(store):
        return
    with store.transaction(alone="tables"):
        try:
            store.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except ConnectionLost:
            raise
        except StoreError as error:
            raise StoreError(
                f"The store {store.location} lacks the extension pgvector. Install it on the server, "
                "then run `CREATE EXTENSION vector` in that database as a superuser."
            ) from error
        store.ensure_tables("vectors", schema.VECTORS)


class PostgresVectors:
    """One collection's embeddings by one model, as a `VectorStore`."""

    def __init__(self, store: Store, collection: str, model: str) -> None:
        self._store = store
        self._key = (collection, model)

    def add(self, vectors: Mapping[int, Vector]) -> None:
        if not vectors:
            return
        ensure_vectors(self._store)
        sql = """
            INSERT INTO vectors SELECT ?, ?, id, embedding::vector
            FROM unnest(?::bigint[], ?::text[]) AS new (id, embedding)
            ON CONFLICT (shelf, model, id) DO UPDATE SET embedding = excluded.embedding
        """
        with self._store.transaction(alone=f"vectors {self._key}"):
            self._drop_other_size(len(next(iter(vectors.values()))))
            self._store.execute(sql, *self._key, list(vectors), list(map(_text, vectors.values())))

    def remove(self, ids: Iterable[int]) -> None:
        self._query(f"DELETE {_OWN} AND id = ANY(?)", list(ids))

    def ids(self) -> set[int]:
        return {row["id"] for row in self._query(f"SELECT id {_OWN}")}

    def extent(self) -> tuple[int, int]:
        rows = self._query(f"SELECT count(*), coalesce(max(id), 0) AS highest {_OWN}")
        return (rows[0]["count"], rows[0]["highest"]) if rows else (0, 0)

    def nearest(self, vector: Vector, limit: int) -> dict[int, float]:
        return self._ranked(vector, "", limit)

    def similarities(self, vector: Vector, ids: Iterable[int]) -> dict[int, float]:
        return self._ranked(vector, "AND id = ANY(?)", list(ids), NO_LIMIT)

    def _ranked(self, vector: Vector, among: str, *values: object) -> dict[int, float]:
        if not has_vectors(self._store):
            return {}
        self._drop_other_size(len(vector))
        # A vector of zeros has no direction, and its distance is NaN.
        sql = f"""
            SELECT id, coalesce(1 - nullif(embedding <=> ?::vector, 'NaN'), 0) AS similarity
            {_OWN} {among} ORDER BY similarity DESC, id LIMIT ?
        """
        return {
            row["id"]: row["similarity"] for row in self._store.query(sql, _text(vector), *self._key, *values)
        }

    def _drop_other_size(self, size: int) -> None:
        """Deletes the vectors if their size differs: the model's name now refers to another model."""
        rows = self._store.query(f"SELECT vector_dims(embedding) AS size {_OWN} LIMIT 1", *self._key)
        if rows and rows[0]["size"] != size:
            self._store.execute(f"DELETE {_OWN}", *self._key)

    def _query(self, sql: str, *values: object) -> list[dict[str, Any]]:
        return self._store.query(sql, *self._key, *values) if has_vectors(self._store) else []


def _text(vector: Vector) -> str:
    return json.dumps(list(map(float, vector)))


class PostgresCollection(MemoryCollection):
    """A collection in the tables that `postgres/schema.py` defines."""

    def __init__(self, store: Store, profile: str, project: str | None, scrub: Callable[[str], str]) -> None:
        super().__init__(project, scrub)
        self._store = store
        self._place = (profile, project)
        self._name = collection_name(profile, project)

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
    def __init__(self, store: Store, name: str, scope: Scope) -> None:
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
        """Does nothing: the words are a column of the deleted row."""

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
        """Checks only that pgvector is available."""
        ensure_vectors(self._store)
