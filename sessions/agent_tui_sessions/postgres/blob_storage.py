"""Stores checkpoints and command output in PostgreSQL, so that other machines can fetch them."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from ..errors import explained
from ..store import OUTPUT_NAME
from .claims import Claims

_FETCHED_BYTES = 4 << 20  # per statement, as each one blocks the shared connection


class PostgresBlobStorage:
    """The `BlobStorage` of a `PostgresStore`."""

    def __init__(self, claims: Claims, output_folder: Callable[[str], Path]) -> None:
        self._claims = claims
        self._db = claims.db
        self._output_folder = output_folder

    def sweeps(self) -> int:
        return int(self._db.value("SELECT count FROM sweeps"))

    def lacking(self, ids: Collection[str]) -> set[str]:
        return set(ids) - {
            row["id"] for row in self._db.query("SELECT id FROM objects WHERE id = ANY(?)", [*ids])
        }

    def put(self, objects: Sequence[tuple[str, Sequence[str], bytes]], sweeps: int) -> bool:
        # Inserting in the order of ids keeps two uploaders from deadlocking.
        insert = """
            INSERT INTO objects SELECT id, string_to_array(parts, ' '), data
            FROM unswept, unnest(?::text[], ?::text[], ?::bytea[]) AS new (id, parts, data) ORDER BY id
        """
        ids, parts, data = zip(*objects, strict=True)
        return self._unless_swept(sweeps, insert, list(ids), list(map(" ".join, parts)), list(data))

    def keep(self, session_id: str, checkpoint: str, sweeps: int) -> bool:
        insert = "INSERT INTO checkpoints SELECT ?, ? FROM unswept"
        with self._db.lock:
            self._claims.refuse_if_taken(session_id)
            return self._unless_swept(sweeps, insert, session_id, checkpoint)

    def get(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        sizes = self._db.query("SELECT id, octet_length(data) AS size FROM objects WHERE id = ANY(?)", [*ids])
        batches: dict[int, list[str]] = {}
        total = 0
        for row in sizes:
            total += row["size"]
            batches.setdefault(total // _FETCHED_BYTES, []).append(row["id"])
        for batch in batches.values():
            for row in self._db.query("SELECT id, data FROM objects WHERE id = ANY(?)", batch):
                yield row["id"], row["data"]

    def sweep(self) -> None:
        sql = """
            WITH RECURSIVE used (id) AS (
                SELECT id FROM checkpoints UNION SELECT unnest(parts) FROM objects JOIN used USING (id)
            )
            DELETE FROM objects WHERE NOT EXISTS (SELECT FROM used WHERE used.id = objects.id)
        """
        with self._db.transaction():
            self._db.run("UPDATE sweeps SET count = count + 1")
            self._db.run(sql)

    def send_output(self, session_id: str, under: str = "") -> None:
        folder = self._output_folder(session_id)
        files = {file.relative_to(folder).as_posix(): file for file in (folder / under).rglob("*.log")}
        if not files:
            return
        sizes = self._output_sizes(session_id, under)
        sql = """
            INSERT INTO outputs VALUES (?, ?, ?)
            ON CONFLICT (session, name) DO UPDATE SET data = excluded.data
        """
        for name, file in files.items():
            if re.fullmatch(OUTPUT_NAME, name) and _size(file) > sizes.get(name, 0):
                with suppress(FileNotFoundError):  # a running command has just removed it
                    self._db.run(sql, [session_id, name, file.read_bytes()])

    def fetch_output(self, session_id: str) -> None:
        for name, size in self._output_sizes(session_id).items():
            file = self._output_folder(session_id) / name
            if re.fullmatch(OUTPUT_NAME, name) and _size(file) < size:
                sql = "SELECT data FROM outputs WHERE session = ? AND name = ?"
                _write(file, self._db.value(sql, session_id, name) or b"")

    def _output_sizes(self, session_id: str, under: str = "") -> dict[str, int]:
        sql = (
            "SELECT name, octet_length(data) AS size FROM outputs WHERE session = ? AND starts_with(name, ?)"
        )
        return {row["name"]: row["size"] for row in self._db.query(sql, session_id, under)}

    def _unless_swept(self, sweeps: int, insert: str, *values: object) -> bool:
        """Runs `insert` unless a garbage collection has run since `sweeps` was read. Returns whether it did.

        Safe to repeat. It is one statement, so an uploader that stalls holds no lock.
        """
        sql = f"""
            WITH unswept AS (SELECT FROM sweeps WHERE count = ? FOR SHARE),
                added AS ({insert} ON CONFLICT DO NOTHING)
            SELECT count(*) FROM unswept
        """
        return bool(self._db.run(sql, [sweeps, *values], repeatable=True).fetchall()[0]["count"])


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def _write(file: Path, data: bytes) -> None:
    """Writes a downloaded file and its folders, readable only by the user.

    Not atomic: a file that a crash cuts short is smaller than the database's, and so is fetched again.
    """
    with explained(file.parent):
        # `parents=True` would not apply the mode to the parents.
        for folder in reversed(list(takewhile(lambda folder: not folder.exists(), file.parents))):
            folder.mkdir(0o700, exist_ok=True)
        file.touch(0o600)
        file.write_bytes(data)
