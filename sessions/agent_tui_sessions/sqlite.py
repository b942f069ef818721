"""The default store: a SQLite file in the data folder, and a lock file for each open session."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .database import explained, open_database
from .errors import StoreError
from .locks import is_locked, try_lock
from .store import SNIPPET_WORDS, Claim, Store, blob_hash

if TYPE_CHECKING:
    from .events import Event

_MATCHES = "FROM search CROSS JOIN events ON events.id = search.rowid WHERE search MATCH ?"


class SqliteStore(Store):
    """The store in `folder/sessions.db`, which the processes of one machine can share."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.path = folder / "sessions.db"
        self.location = str(self.path)
        self.db = open_database(self.path)
        self._lock = threading.RLock()  # all threads share one connection

    def close(self) -> None:
        with self._lock:
            self.db.close()

    def reopened(self) -> "SqliteStore":
        return SqliteStore(self.folder)

    def check(self) -> None:
        if self.query("PRAGMA quick_check(1)")[0]["quick_check"] != "ok":
            raise StoreError(f"{self.path} is damaged. Run `agent-tui sessions restore BACKUP`.")

    @contextmanager
    def transaction(self, alone: str = "") -> Iterator[None]:
        """A transaction that takes the write lock at once. A nested one joins the outer one.

        Taking the lock later, after a read, would fail without waiting if another connection is writing.
        """
        with self._lock, explained(self.path):
            if self.db.in_transaction:
                yield
                return
            self.db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.db.commit()
            except BaseException:
                self.db.rollback()
                raise

    def query(self, sql: str, *parameters: object) -> list[dict[str, Any]]:
        reads = sql.lstrip().upper().startswith(("SELECT", "PRAGMA"))
        with self._lock, explained(self.path) if reads else self.transaction():
            cursor = self.db.execute(sql, parameters)
            names = [column[0] for column in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in cursor]

    def execute(self, sql: str, *parameters: object) -> int:
        with self.transaction():
            cursor = self.db.execute(sql, parameters)
            cursor.fetchall()
            return max(int(cursor.rowcount), 0)

    def lock_path(self, session_id: str) -> Path:
        return self.folder / "locks" / session_id

    def claim(self, session_id: str) -> Claim | None:
        # Listing sessions holds the lock briefly, so try more than once.
        for _ in range(5):
            with explained(self.path):
                descriptor = try_lock(self.lock_path(session_id))
            if descriptor is not None:
                return _FileClaim(self, session_id, descriptor)
            time.sleep(0.02)
        return None

    def in_use(self, session_ids: Collection[str]) -> set[str]:
        return {session_id for session_id in session_ids if is_locked(self.lock_path(session_id))}

    def take_over(self, session_id: str) -> None:
        """Does nothing: a dead process's file lock is already free, and a live one's cannot be taken."""

    def insert_events(self, session_id: str, events: Sequence["Event"]) -> None:
        rows = ((session_id, event.seq, event.type, event.model_dump_json()) for event in events)
        with self.transaction():
            self.db.executemany("INSERT INTO events (session, seq, type, body) VALUES (?, ?, ?, ?)", rows)

    def event_bodies(self, session_id: str, after_seq: int) -> list[bytes]:
        sql = "SELECT CAST(body AS BLOB) FROM events WHERE session = ? AND seq > ? ORDER BY seq"
        with self._lock, explained(self.path):
            return [body for (body,) in self.db.execute(sql, [session_id, after_seq])]

    def put_blob(self, session_id: str, data: bytes) -> str:
        digest = blob_hash(data)
        with self.transaction():
            self.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", digest, data)
            self.execute("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)", session_id, digest)
        return digest

    def share_belongings(self, parent_id: str, fork_id: str) -> None:
        self.execute(
            "INSERT INTO blob_uses SELECT ?, hash FROM blob_uses WHERE session = ?", fork_id, parent_id
        )

    def sessions_with(self, term: str) -> set[str]:
        return {row["session"] for row in self.query(f"SELECT DISTINCT session {_MATCHES}", _quoted(term))}

    def snippets(self, terms: Sequence[str], session_ids: Collection[str]) -> dict[str, str]:
        query = " OR ".join(map(_quoted, terms))
        worst_first = self.query(f"SELECT session, events.id {_MATCHES} ORDER BY rank DESC", query)
        best = {row["session"]: row["id"] for row in worst_first if row["session"] in session_ids}
        # The plus sign makes this one pass over the matches, rather than a new search for each id.
        rows = self.query(
            f"SELECT session, snippet(search, 0, '', '', '…', {SNIPPET_WORDS}) AS text {_MATCHES} "
            "AND +search.rowid IN (SELECT value FROM json_each(?))",
            query,
            json.dumps(list(best.values())),
        )
        return {row["session"]: " ".join(row["text"].split()) for row in rows}

    def remove(self, session_id: str) -> None:
        with self.transaction():
            self.execute("DELETE FROM sessions WHERE id = ?", session_id)
            self.execute("DELETE FROM blobs WHERE hash NOT IN (SELECT hash FROM blob_uses)")

    def scrub(self) -> bool:
        """Erases removed text from the index, free pages and write-ahead log. False if a reader blocks it."""
        self.execute("INSERT INTO search (search) VALUES ('optimize')")
        # VACUUM needs disk space for a copy of the store. Freed pages are zeroed even if it fails.
        with self._lock, suppress(sqlite3.OperationalError):
            self.db.execute("VACUUM")
        return not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0]["busy"]


class _FileClaim:
    def __init__(self, store: SqliteStore, session_id: str, descriptor: int) -> None:
        self._store = store
        self._session_id = session_id
        self._descriptor = descriptor

    def writing(self) -> AbstractContextManager[None]:
        return self._store.transaction()

    def release(self) -> None:
        """Unlocks the session. Also removes the lock file if the session was never saved, or is deleted."""
        with suppress(StoreError):
            if not self._store.has(self._session_id):
                self._store.lock_path(self._session_id).unlink(missing_ok=True)
        os.close(self._descriptor)


def _quoted(term: str) -> str:
    """The term as an FTS5 prefix query. A single letter must match whole, or it would match nearly all."""
    return f'"{term}"*' if len(term) > 1 else f'"{term}"'
