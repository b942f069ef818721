"""Stores embeddings by integer id. They can be made again, so an outdated file is emptied, not migrated."""

import json
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import apsw

from .database import Damaged, connect, transaction

Vector = Sequence[float]
SHORTLIST = 300  # how many of the nearest by sign bits are compared in full

_LAYOUT = 1
_TABLES = """
    DROP TABLE IF EXISTS stamp; DROP TABLE IF EXISTS floats; DROP TABLE IF EXISTS bits;
    CREATE TABLE stamp (model TEXT NOT NULL);
    CREATE TABLE floats (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
    CREATE TABLE bits (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
"""


class VectorStore(Protocol):
    """A set of embeddings. Every method blocks, may be called from any thread, and raises `StoreError`."""

    def add(self, vectors: Mapping[int, Vector]) -> None: ...

    def remove(self, ids: Iterable[int]) -> None: ...

    def ids(self) -> set[int]: ...

    def extent(self) -> tuple[int, int]:
        """The number of vectors and the highest id. Far quicker than `ids`."""

    def nearest(self, vector: Vector, limit: int) -> dict[int, float]:
        """The ids of the `limit` most similar vectors, with their cosine similarity, best first."""

    def similarities(self, vector: Vector, ids: Iterable[int]) -> dict[int, float]:
        """The cosine similarity of each of these ids that is stored."""


class SqliteVectors:
    """A `VectorStore` on sqlite-vec. A search shortlists by sign bits, then ranks by the full vectors."""

    def __init__(self, path: Path, model: str) -> None:
        """Ignores any vectors in the file that another model made. The first `add` deletes them."""
        self._path = path
        self._stamp = f"{_LAYOUT} {model}"

    def add(self, vectors: Mapping[int, Vector]) -> None:
        rows = [(key, _packed(vector)) for key, vector in vectors.items()]
        if not rows:
            return
        with self._open() as db, transaction(db):
            if not self._fits(db, rows[0][1]):
                db.execute(_TABLES)
                db.execute("INSERT INTO stamp VALUES (?)", [self._stamp])
            db.executemany("REPLACE INTO floats VALUES (?, ?)", rows)
            db.executemany("REPLACE INTO bits VALUES (?, vec_quantize_binary(?))", rows)

    def remove(self, ids: Iterable[int]) -> None:
        """Deletes the vectors with these ids, whichever model made them."""
        if not self._path.exists():
            return
        listed = json.dumps(list(ids))
        with suppress(Damaged), self._open() as db, transaction(db):
            for table in filter(lambda name: db.table_exists(None, name), ("floats", "bits")):
                db.execute(f"DELETE FROM {table} WHERE id IN (SELECT value FROM json_each(?))", [listed])

    def ids(self) -> set[int]:
        return {key for (key,) in self._read("SELECT id FROM bits")}

    def extent(self) -> tuple[int, int]:
        rows = self._read("SELECT (SELECT count(*) FROM bits), (SELECT coalesce(max(id), 0) FROM bits)")
        return rows[0] if rows else (0, 0)

    def nearest(self, vector: Vector, limit: int) -> dict[int, float]:
        distance = "vec_distance_hamming(vec_bit(vector), vec_bit(:bits))"
        among = f"SELECT id FROM bits ORDER BY {distance} LIMIT :few"
        return self._ranked(vector, among, limit=limit, bits=_signs(vector), few=max(SHORTLIST, limit))

    def similarities(self, vector: Vector, ids: Iterable[int]) -> dict[int, float]:
        return self._ranked(vector, "SELECT value FROM json_each(:ids)", limit=-1, ids=json.dumps(list(ids)))

    def _ranked(self, vector: Vector, among: str, **values: object) -> dict[int, float]:
        sql = f"""
            SELECT id, coalesce(1 - vec_distance_cosine(vector, :vector), 0) AS similarity
            FROM floats WHERE id IN ({among}) ORDER BY similarity DESC, id LIMIT :limit
        """
        return dict(self._read(sql, vector=_packed(vector), **values))

    def _read(self, sql: str, **values: Any) -> list[Any]:
        if self._path.exists():
            with suppress(Damaged), self._open() as db, db:
                if self._fits(db, values.get("vector")):
                    return db.execute(sql, values).fetchall()
        return []

    def _fits(self, db: apsw.Connection, sample: bytes | None) -> bool:
        if not db.table_exists(None, "stamp") or db.execute("SELECT model FROM stamp").get != self._stamp:
            return False
        size = db.execute("SELECT length(vector) FROM floats LIMIT 1").get
        if sample is None or size in (None, len(sample)):
            return True
        # The name now refers to a model of another size, so everything must be embedded again.
        db.execute("DELETE FROM stamp")
        return False

    @contextmanager
    def _open(self) -> Iterator[apsw.Connection]:
        import sqlite_vec  # type: ignore[import-untyped]

        try:
            with connect(self._path) as db:
                db.enable_load_extension(True)
                db.load_extension(sqlite_vec.loadable_path())
                yield db
        except Damaged:
            self._path.unlink(missing_ok=True)
            raise


def _packed(vector: Vector) -> bytes:
    """The vector as float32 bytes, padded with zeros so that its sign bits fill whole bytes."""
    return array("f", [*vector, *[0.0] * (-len(vector) % 8)]).tobytes()


def _signs(vector: Vector) -> bytes:
    """One bit for each number, set if it is positive.

    The same as `vec_quantize_binary`, which SQLite would compute again for every row.
    """
    bits = sum(1 << position for position, number in enumerate(vector) if number > 0)
    return bits.to_bytes((len(vector) + 7) // 8, "little")
