"""A collection of memories in SQLite."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import apsw

from .collection import MemoryCollection, Rows
from .database import Damaged, connect, migrate, transaction
from .layout import collection_path
from .records import Scope
from .vectors import SqliteVectors, VectorStore


class SqliteCollection(MemoryCollection):
    """A collection in a SQLite file of its own, in the store's folder."""

    def __init__(
        self, store_folder: Path, profile: str, project: str | None, scrub: Callable[[str], str]
    ) -> None:
        super().__init__(project, scrub)
        self.path = collection_path(store_folder, profile, project)

    def exists(self) -> bool:
        return self.path.exists()

    @contextmanager
    def opened(self) -> Iterator[Rows]:
        with connect(self.path) as db:
            migrate(db, self.path)
            yield _FileRows(db, self.path, self.scope)

    def drop_vectors(self, revisions: Sequence[int]) -> None:
        for path in self.path.parent.glob(f"{self.path.stem}.*.vectors"):
            SqliteVectors(path, "").remove(revisions)


class _FileRows(Rows):
    def __init__(self, db: apsw.Connection, path: Path, scope: Scope) -> None:
        super().__init__(scope)
        self._db = db
        self._path = path

    def run(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        return self._db.execute(sql, values).fetchall()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._db)

    def set_words(self, number: int, text: str) -> None:
        self.run("REPLACE INTO search (rowid, words) VALUES (?, ?)", number, text)

    def drop_words(self, number: int) -> None:
        self.run("DELETE FROM search WHERE rowid = ?", number)

    def count_with(self, term: str, limit: int) -> int:
        sql = "SELECT count(*) FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT ?)"
        return int(self.value(sql, f'"{term}"', limit))

    def best_with_any(self, weights: Mapping[str, float], limit: int) -> list[int]:
        """The memories that contain any of the terms, best first. FTS5 ranks them, ignoring the weights."""
        return self._matching(" OR ", list(weights), "rank, rowid DESC", limit)

    def newest_with_all(self, terms: Sequence[str], limit: int) -> list[int]:
        return self._matching(" AND ", terms, "rowid DESC", limit)

    def vectors(self, model: str) -> VectorStore:
        """The embeddings made by this model. Each model has its own file, so switching back reuses them."""
        name = hashlib.sha256(model.encode()).hexdigest()[:12]
        identity = self.value("SELECT id FROM identity")
        return SqliteVectors(self._path.with_suffix(f".{name}.vectors"), f"{model} {identity}")

    def check(self) -> None:
        if self.value("PRAGMA quick_check(1)") != "ok":
            raise Damaged(self._path)

    def _matching(self, operator: str, terms: Sequence[str], order: str, limit: int) -> list[int]:
        sql = f"SELECT rowid FROM search WHERE search MATCH ? ORDER BY {order} LIMIT ?"
        return [number for (number,) in self.run(sql, operator.join(f'"{term}"' for term in terms), limit)]
