"""`Store`, the interface of a session store: the list of sessions, their events and their blobs.

What is the same in every database is written here once, in SQL that SQLite and PostgreSQL both accept.
"""

import hashlib
import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from .errors import NewerFormat, SessionError, StoreError
from .memory.layout import collection_path

if TYPE_CHECKING:
    from .events import Event
    from .memory.collection import MemoryCollection

NO_LIMIT = 2**62
SNIPPET_WORDS = 16
OUTPUT_NAME = r"(sub-\d{1,10}/)?\d{1,10}/\d{1,18}\.log"  # within a session's output folder


@dataclass(frozen=True)
class SessionInfo:
    """The summary of a session that lists show."""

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


class Claim(Protocol):
    """The right to write to one session. It ends with the process that holds it."""

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that commits only while the claim is still held. Raises `SessionTaken`."""

    def release(self) -> None: ...


class BlobStorage(Protocol):
    """Checkpoints and command output in a shared store, so that another machine can resume a session.

    All sessions share the checkpoints' objects. A sweep (garbage collection) deletes those that no kept
    checkpoint uses, and may delete what an uploader has just sent. So an uploader first reads `sweeps` and
    passes it to each write. A write returns False if there has been a sweep since, and the uploader starts
    again.
    """

    def sweeps(self) -> int:
        """How many garbage collections have run so far."""

    def lacking(self, ids: Collection[str]) -> set[str]:
        """Those of the ids that are not stored."""

    def put(self, objects: Sequence[tuple[str, Sequence[str], bytes]], sweeps: int) -> bool:
        """Stores objects. Each is an id, the ids that it refers to, and its bytes."""

    def keep(self, session_id: str, checkpoint: str, sweeps: int) -> bool:
        """Protects a checkpoint's objects from sweeps for as long as the session exists."""

    def get(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """The id and bytes of each of these objects that is stored."""

    def send_output(self, session_id: str, under: str = "") -> None:
        """Uploads what is new in the session's output folder, or in its subfolder `under`."""

    def fetch_output(self, session_id: str) -> None: ...


class Store(ABC):
    """Where sessions are kept.

    Every method blocks, may be called from any thread, and raises `StoreError`.
    """

    shared = False  # whether other machines write to it
    depot: BlobStorage | None = None  # set by a shared store
    location: str  # for messages, so without a password

    def __init__(self, folder: Path) -> None:
        self.folder = folder  # local files: command output and checkpoints

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def reopened(self) -> "Store":
        """The same store on a new connection, so that slow work does not block other callers."""

    @abstractmethod
    def check(self) -> None:
        """Raises if the store is damaged or cannot be reached."""

    @abstractmethod
    def transaction(self, alone: str = "") -> AbstractContextManager[None]:
        """A transaction. A nested one joins the outer one. Never `await` inside.

        Transactions that give the same name in `alone` run one at a time. Others may run concurrently.
        """

    @abstractmethod
    def query(self, sql: str, *parameters: object) -> list[dict[str, Any]]:
        """Runs one statement, with `?` for each parameter, and returns its rows."""

    @abstractmethod
    def execute(self, sql: str, *parameters: object) -> int:
        """Like `query`, but returns the number of rows changed."""

    @abstractmethod
    def claim(self, session_id: str) -> Claim | None:
        """Takes the right to write to a session. None if another process holds it."""

    @abstractmethod
    def in_use(self, session_ids: Collection[str]) -> set[str]:
        """Those of the sessions that a process has claimed."""

    @abstractmethod
    def take_over(self, session_id: str) -> None:
        """Revokes the current claim, if the store can. Should its holder be alive, its next write fails."""

    @abstractmethod
    def insert_events(self, session_id: str, events: Sequence["Event"]) -> None: ...

    @abstractmethod
    def event_bodies(self, session_id: str, after_seq: int) -> Sequence[str | bytes]:
        """The events as JSON, in order."""

    @abstractmethod
    def put_blob(self, session_id: str, data: bytes) -> str:
        """Stores the data and returns its `blob_hash`."""

    @abstractmethod
    def share_belongings(self, parent_id: str, fork_id: str) -> None:
        """Gives a fork its parent's blobs, and any other data that the store keeps for a session."""

    @abstractmethod
    def sessions_with(self, term: str) -> set[str]:
        """The ids of the sessions that contain this phrase. Its last word may match as a prefix."""

    @abstractmethod
    def snippets(self, terms: Sequence[str], session_ids: Collection[str]) -> dict[str, str]:
        """A few words around each session's best match."""

    @abstractmethod
    def remove(self, session_id: str) -> None:
        """Deletes a session that the caller has claimed, with the blobs that no other uses."""

    @abstractmethod
    def scrub(self) -> bool:
        """Erases leftover data of removed sessions. False if a reader prevents that for now."""

    def now(self) -> float:
        """Unix time by a clock that all users of the store share."""
        return time.time()

    def has_shelf(self, profile: str, project: str | None) -> bool:
        """Whether this profile and project have ever had a memory.

        It must not import the slow memory code.
        """
        return collection_path(self.folder, profile, project).exists()

    def shelf(self, profile: str, project: str | None, scrub: Callable[[str], str]) -> "MemoryCollection":
        """The collection of a project's memories, or for None the user-wide one.

        By default, a file in `folder`.
        """
        from .memory.sqlite import SqliteCollection

        return SqliteCollection(self.folder, profile, project, scrub)

    def output_folder(self, session_id: str) -> Path:
        """Where the output of a session's commands is kept."""
        return self.folder / "output" / session_id

    def unsaved_folder(self, session_id: str) -> Path:
        """The folder for files that the session made in a worktree and that are in no checkpoint."""
        return self.folder / "unsaved" / session_id

    def checkpoint_folder(self, project: str) -> Path:
        return self.folder / "checkpoints" / project

    def ensure_tables(self, part: str, steps: Sequence[str]) -> None:
        """Applies the pending migrations of an optional part, such as the queue.

        A released step never changes.

        A step is one statement, or several separated by semicolons.
        """
        with self.transaction(alone="tables"):
            self.execute("CREATE TABLE IF NOT EXISTS parts (name TEXT PRIMARY KEY, version BIGINT NOT NULL)")
            rows = self.query("SELECT version FROM parts WHERE name = ?", part)
            version = rows[0]["version"] if rows else 0
            if version > len(steps):
                raise NewerFormat(f"The part {part!r} of the store {self.location}", version, len(steps))
            if version == len(steps):
                return
            for statement in filter(str.strip, ";".join(steps[version:]).split(";")):
                self.execute(statement)
            self.execute("DELETE FROM parts WHERE name = ?", part)
            self.execute("INSERT INTO parts VALUES (?, ?)", part, len(steps))

    def project_at(self, workspace: Path | str, identity: str = "") -> str:
        """The project id for a folder or name, created if new.

        `identity` recognises a folder that was moved.
        """
        with self.transaction(alone="projects"):
            for row in self.query("SELECT id FROM projects WHERE path = ?", str(workspace)):
                self.execute("UPDATE projects SET identity = ? WHERE id = ?", identity, row["id"])
                return str(row["id"])
            for row in self.query("SELECT id, path FROM projects WHERE identity = ?", identity):
                if identity and not Path(row["path"]).exists():
                    self.execute("UPDATE projects SET path = ? WHERE id = ?", str(workspace), row["id"])
                    return str(row["id"])
            project = new_id()
            self.execute("INSERT INTO projects VALUES (?, ?, ?)", project, str(workspace), identity)
            return project

    def projects(self) -> list[str]:
        return [row["id"] for row in self.query("SELECT id FROM projects")]

    def sessions(self, project: str | None = None, limit: int = -1) -> list[SessionInfo]:
        """The sessions of one project or of all, newest first, without sub-agents."""
        return self._select("kind = 'main' AND project = coalesce(?, project)", [project], limit)

    def has(self, session_id: str) -> bool:
        return bool(self.query("SELECT 1 FROM sessions WHERE id = ?", session_id))

    def find(self, prefix: str) -> SessionInfo:
        found = self._select("substr(sessions.id, 1, ?) = ?", [len(prefix), prefix], 6) if prefix else []
        if not found:
            raise SessionError(f"No session starts with {prefix!r}. `agent-tui sessions list` shows them.")
        if len(found) > 1:
            ids = ", ".join(info.id for info in found)
            raise SessionError(f"Several sessions start with {prefix!r}: {ids}. Give more of the id.")
        return found[0]

    def _select(self, condition: str, values: Sequence[object], limit: int) -> list[SessionInfo]:
        rows = self.query(
            "SELECT sessions.*, path AS workspace FROM sessions JOIN projects ON projects.id = project "
            f"WHERE {condition} ORDER BY updated DESC LIMIT ?",
            *values,
            NO_LIMIT if limit < 0 else limit,
        )
        found = [SessionInfo(**row) for row in rows]
        running = {info.id for info in found if info.status == "running"}
        abandoned = running - self.in_use(running)
        return [replace(info, status="interrupted") if info.id in abandoned else info for info in found]

    def save(self, info: SessionInfo) -> None:
        """Adds the session or updates its progress. A title, once set, changes only through `rename`."""
        sql = """
            INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (id) DO UPDATE SET project = excluded.project, status = excluded.status,
                model = excluded.model, steps = excluded.steps, cost_usd = excluded.cost_usd,
                updated = excluded.updated,
                title = CASE sessions.title WHEN '' THEN excluded.title ELSE sessions.title END
        """
        self.execute(sql, *(value for name, value in vars(info).items() if name != "workspace"))

    def rename(self, session_id: str, title: str) -> None:
        self.execute("UPDATE sessions SET title = ? WHERE id = ?", title, session_id)

    def events(self, session_id: str, after_seq: int = 0) -> list["Event"]:
        from .events import parse_event  # listing sessions should not wait for pydantic

        try:
            events = list(map(parse_event, self.event_bodies(session_id, after_seq)))
            if events and events[-1].seq != after_seq + len(events):
                raise ValueError("events are missing")
        except ValueError as error:
            raise StoreError(
                f"Session {session_id} in {self.location} is damaged and was left untouched. "
                "Run `agent-tui sessions restore BACKUP`, or start a new session."
            ) from error
        return events

    def prompts(self, session_id: str) -> list[str]:
        """What the user typed. It can be read from a damaged log too."""
        rows = self.query("SELECT body FROM events WHERE session = ? AND type = 'user_message'", session_id)
        return [json.loads(row["body"]).get("text", "") for row in rows]

    def blob(self, digest: str) -> bytes:
        for row in self.query("SELECT data FROM blobs WHERE hash = ? LIMIT 1", digest):
            return bytes(row["data"])
        raise StoreError(f"{self.location} lacks the blob {digest}. Run `agent-tui sessions restore BACKUP`.")

    def approve_tool(self, session_id: str, digest: str) -> None:
        """Records that the user approved a custom tool. It is not in the log, as a log can be imported."""
        self.execute("INSERT INTO approved_tools VALUES (?, ?) ON CONFLICT DO NOTHING", session_id, digest)

    def is_tool_approved(self, session_id: str, digest: str) -> bool:
        sql = "SELECT 1 FROM approved_tools WHERE session = ? AND digest = ?"
        return bool(self.query(sql, session_id, digest))

    def add_spending(self, at: float, profile: str, cost_usd: float) -> None:
        """Records a cost for the budget. It is not in a log, so deleting a session gives no budget back."""
        self.execute("INSERT INTO spending VALUES (?, ?, ?)", at, profile, cost_usd)

    def spending_since(self, at: float, profile: str) -> float:
        sql = "SELECT sum(cost_usd) AS spent FROM spending WHERE profile = ? AND at > ?"
        return float(self.query(sql, profile, at)[0]["spent"] or 0)
