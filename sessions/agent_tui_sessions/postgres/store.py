"""The store of sessions in a PostgreSQL database."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import explained
from ..memory.layout import collection_name
from ..store import Claim, Store, blob_hash
from . import schema, search
from .blob_storage import PostgresBlobStorage
from .claims import Claims
from .connection import SCHEMA, Address, Connection

if TYPE_CHECKING:
    from ..events import Event
    from ..memory.collection import MemoryCollection


class PostgresStore(Store):
    """A store that several machines can share. `folder` holds this machine's local files."""

    shared = True
    depot: PostgresBlobStorage

    def __init__(self, url: str, folder: Path) -> None:
        super().__init__(folder)
        address = Address(url)
        self.location = address.shown
        with explained(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._url = url
        self._db = Connection(address)
        self._claims = Claims(self._db)
        self.depot = PostgresBlobStorage(self._claims, self.output_folder)
        try:
            self.ensure_tables("sessions", schema.SESSIONS)
            self.ensure_tables("memory", schema.MEMORY)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def reopened(self) -> "PostgresStore":
        return PostgresStore(self._url, self.folder)

    def check(self) -> None:
        """Checks only that the server answers."""
        self.now()

    def now(self) -> float:
        return float(self._db.value("SELECT extract(epoch FROM clock_timestamp())"))

    def transaction(self, alone: str = "") -> AbstractContextManager[None]:
        return self._db.transaction(alone)

    def query(self, sql: str, *parameters: object) -> list[dict[str, Any]]:
        return self._db.query(sql, *parameters)

    def execute(self, sql: str, *parameters: object) -> int:
        return max(self._db.run(sql, parameters).rowcount, 0)

    def ensure_tables(self, part: str, steps: Sequence[str]) -> None:
        if self._version_of(part) == len(steps):  # the usual case, which needs no lock
            return
        with self.transaction(alone="tables"):
            # IF NOT EXISTS would ask for the right to make schemas even where an operator has made this one.
            if not self.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", SCHEMA):
                self.execute(f"CREATE SCHEMA {SCHEMA}")
            super().ensure_tables(part, steps)

    def _version_of(self, part: str) -> int:
        if not self._db.value("SELECT to_regclass(?)::text", f"{SCHEMA}.parts"):
            return 0
        return int(self._db.value("SELECT version FROM parts WHERE name = ?", part) or 0)

    def claim(self, session_id: str) -> Claim | None:
        return self._claims.claim(session_id)

    def in_use(self, session_ids: Collection[str]) -> set[str]:
        return self._claims.in_use(session_ids)

    def take_over(self, session_id: str) -> None:
        self._claims.take_over(session_id)

    def insert_events(self, session_id: str, events: Sequence["Event"]) -> None:
        rows = [
            (session_id, it.seq, it.type, it.model_dump_json(), search.words_of(search.text_of(it)))
            for it in events
        ]
        self._db.run_many("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)

    def event_bodies(self, session_id: str, after_seq: int) -> list[str]:
        sql = "SELECT body FROM events WHERE session = ? AND seq > ? ORDER BY seq"
        return [row["body"] for row in self.query(sql, session_id, after_seq)]

    def put_blob(self, session_id: str, data: bytes) -> str:
        digest = blob_hash(data)
        self.execute("INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", session_id, digest, data)
        return digest

    def share_belongings(self, parent_id: str, fork_id: str) -> None:
        tables = {
            "blobs": "hash, data",
            "outputs": "name, data",
            "approved_tools": "digest",
            "checkpoints": "id",
        }
        with self.transaction():
            self.execute("SELECT FROM sweeps FOR SHARE")  # the parent may be deleted meanwhile
            for table, columns in tables.items():
                sql = f"INSERT INTO {table} SELECT ?, {columns} FROM {table} WHERE session = ?"
                self.execute(sql, fork_id, parent_id)

    def sessions_with(self, term: str) -> set[str]:
        return search.sessions_with(self._db, term)

    def snippets(self, terms: Sequence[str], session_ids: Collection[str]) -> dict[str, str]:
        return search.snippets(self._db, terms, session_ids)

    def remove(self, session_id: str) -> None:
        with self.transaction():
            self.execute("DELETE FROM sessions WHERE id = ?", session_id)
            self.execute("DELETE FROM checkpoints WHERE session = ?", session_id)

    def scrub(self) -> bool:
        """Deletes unused checkpoint objects. The server reclaims deleted rows when it next vacuums."""
        self.depot.sweep()
        return True

    def has_shelf(self, profile: str, project: str | None) -> bool:
        return bool(self.query("SELECT 1 FROM shelves WHERE name = ?", collection_name(profile, project)))

    def shelf(self, profile: str, project: str | None, scrub: Callable[[str], str]) -> "MemoryCollection":
        from ..memory.postgres import PostgresCollection

        return PostgresCollection(self, profile, project, scrub)
