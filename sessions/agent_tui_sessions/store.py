"""The store of all sessions: their list, their events and their blobs."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .database import explained, open_database
from .errors import SessionError, StoreError
from .locks import is_locked

if TYPE_CHECKING:
    from .events import Event


@dataclass(frozen=True)
class SessionInfo:
    id: str
    project: str
    workspace: str = ""
    title: str = ""
    status: str = "running"
    model: str = ""
    steps: int = 0
    cost_usd: float | None = 0.0
    created: float = 0.0
    updated: float = 0.0
    kind: str = "main"
    # A fork starts with a copy of its parent's events up to `fork_seq`, so either can be deleted alone.
    parent_id: str | None = None
    fork_seq: int | None = None


def new_id() -> str:
    return secrets.token_hex(6)


def blob_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "sessions.db"
        self.db = open_database(self.path)

    def close(self) -> None:
        self.db.close()

    def lock_path(self, session_id: str) -> Path:
        return self.folder / "locks" / session_id

    def output_folder(self, session_id: str) -> Path:
        """Where the output of a session's commands is kept."""
        return self.folder / "output" / session_id

    def checkpoint_folder(self, project: str) -> Path:
        return self.folder / "checkpoints" / project

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock first: a read that turns into a write fails at once under contention."""
        if self.db.conn.in_transaction:
            yield
            return
        with explained(self.path):
            self.db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.db.commit()
            except BaseException:
                self.db.rollback()
                raise

    def query(self, sql: str, *parameters: object) -> list[dict[str, Any]]:
        with explained(self.path):
            return list(self.db.query(sql, parameters))

    def project_at(self, workspace: Path, identity: str = "") -> str:
        """The id of the project in this folder. `identity` recognises a folder that was moved."""
        with self.transaction():
            for row in self.query("SELECT id FROM projects WHERE path = ?", str(workspace)):
                self.db.execute("UPDATE projects SET identity = ? WHERE id = ?", [identity, row["id"]])
                return str(row["id"])
            for row in self.query("SELECT id, path FROM projects WHERE identity = ?", identity):
                if identity and not Path(row["path"]).exists():
                    self.db.execute("UPDATE projects SET path = ? WHERE id = ?", [str(workspace), row["id"]])
                    return str(row["id"])
            project = new_id()
            self.db.execute("INSERT INTO projects VALUES (?, ?, ?)", [project, str(workspace), identity])
            return project

    def sessions(self, project: str | None = None, limit: int = -1) -> list[SessionInfo]:
        """Newest first, without sub-agents."""
        return self._select("kind = 'main' AND project = coalesce(?, project)", project, limit)

    def find(self, prefix: str) -> SessionInfo:
        found = self._select("instr(sessions.id, ?) = 1", prefix, 6) if prefix else []
        if not found:
            raise SessionError(f"No session starts with {prefix!r}. `agent-tui sessions list` shows them.")
        if len(found) > 1:
            ids = ", ".join(info.id for info in found)
            raise SessionError(f"Several sessions start with {prefix!r}: {ids}. Give more of the id.")
        return found[0]

    def _select(self, condition: str, value: str | None, limit: int) -> list[SessionInfo]:
        rows = self.query(
            "SELECT sessions.*, path AS workspace FROM sessions JOIN projects ON projects.id = project "
            f"WHERE {condition} ORDER BY updated DESC LIMIT ?",
            value,
            limit,
        )
        return [self._with_true_status(SessionInfo(**row)) for row in rows]

    def _with_true_status(self, info: SessionInfo) -> SessionInfo:
        if info.status == "running" and not is_locked(self.lock_path(info.id)):
            return replace(info, status="interrupted")
        return info

    def save(self, info: SessionInfo) -> None:
        """Adds the session or updates its progress. A title, once set, changes only through `rename`."""
        with self.transaction():
            self.db.execute(
                """
                INSERT INTO sessions VALUES (:id, :project, :title, :status, :model, :steps, :cost_usd,
                    :created, :updated, :kind, :parent_id, :fork_seq)
                ON CONFLICT (id) DO UPDATE SET project = :project, status = :status, model = :model,
                    steps = :steps, cost_usd = :cost_usd, updated = :updated,
                    title = CASE title WHEN '' THEN :title ELSE title END
                """,
                vars(info),
            )

    def rename(self, session_id: str, title: str) -> None:
        with self.transaction():
            self.db.execute("UPDATE sessions SET title = ? WHERE id = ?", [title, session_id])

    def insert_events(self, session_id: str, events: Sequence["Event"]) -> None:
        with self.transaction():
            for event in events:
                self.db.execute(
                    "INSERT INTO events (session, seq, type, body) VALUES (?, ?, ?, ?)",
                    [session_id, event.seq, event.type, event.model_dump_json()],
                )

    def events(self, session_id: str, after_seq: int = 0) -> list["Event"]:
        from .events import parse_event  # listing sessions should not wait for pydantic

        sql = "SELECT CAST(body AS BLOB) FROM events WHERE session = ? AND seq > ? ORDER BY seq"
        try:
            with explained(self.path):
                events = [parse_event(body) for (body,) in self.db.execute(sql, [session_id, after_seq])]
            if events and events[-1].seq != after_seq + len(events):
                raise ValueError("events are missing")
        except ValueError as error:
            raise StoreError(
                f"Session {session_id} in {self.path} is damaged and was left untouched. "
                "Run `agent-tui sessions restore BACKUP`, or start a new session."
            ) from error
        return events

    def put_blob(self, session_id: str, data: bytes) -> str:
        digest = blob_hash(data)
        with self.transaction():
            self.db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", [digest, data])
            self.db.execute("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)", [session_id, digest])
        return digest

    def blob(self, digest: str) -> bytes:
        for row in self.query("SELECT data FROM blobs WHERE hash = ?", digest):
            return bytes(row["data"])
        raise StoreError(f"{self.path} lacks the blob {digest}. Run `agent-tui sessions restore BACKUP`.")

    def add_spending(self, at: float, profile: str, cost_usd: float) -> None:
        """Kept apart from the logs, so that deleting a session gives no budget back."""
        with self.transaction():
            self.db.execute("INSERT INTO spending VALUES (?, ?, ?)", [at, profile, cost_usd])

    def spending_since(self, at: float, profile: str) -> float:
        sql = "SELECT total(cost_usd) AS spent FROM spending WHERE profile = ? AND at > ?"
        return float(self.query(sql, profile, at)[0]["spent"])
