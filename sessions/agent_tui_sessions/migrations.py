"""The migrations of the SQLite file of sessions. Imported only when one is due, as that is slow.

A released migration never changes: add one, and raise `database.FORMAT_VERSION`.
"""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .errors import explained
from .locks import locked


@contextmanager
def _without_numpy() -> Iterator[None]:
    """Stops sqlite-utils from importing numpy, which we do not need and which slows start-up."""
    if "numpy" in sys.modules:
        yield
        return
    sys.modules["numpy"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["numpy"]


with _without_numpy():
    from sqlite_utils import Database, Migrations, utils

migrations = Migrations("sessions")


def migrate(path: Path, busy_seconds: float) -> None:
    # sqlite-utils uses pysqlite3 if it is installed, and that has its own exception classes.
    driver = utils.sqlite3  # type: ignore[attr-defined]
    # It looks for pending migrations without a lock, and first runs may start together.
    with (
        explained(path, driver.Error),
        locked(path.parent / "locks" / "migrate"),
        closing(Database(driver.connect(path, timeout=busy_seconds), execute_plugins=False)) as db,
    ):
        db.enable_wal()
        migrations.apply(db)


@migrations()
def create_tables(db: Database) -> None:
    statements = """
        CREATE TABLE projects (
            id TEXT PRIMARY KEY, path TEXT NOT NULL UNIQUE, identity TEXT NOT NULL
        );
        CREATE TABLE sessions (
            id TEXT PRIMARY KEY,
            project TEXT NOT NULL REFERENCES projects (id),
            title TEXT NOT NULL, status TEXT NOT NULL, model TEXT NOT NULL, steps INTEGER NOT NULL,
            cost_usd REAL, created REAL NOT NULL, updated REAL NOT NULL,
            kind TEXT NOT NULL, parent_id TEXT, fork_seq INTEGER
        );
        CREATE INDEX sessions_by_project ON sessions (project, updated);
        CREATE TABLE events (
            id INTEGER PRIMARY KEY,
            session TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
            seq INTEGER NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL,
            UNIQUE (session, seq)
        );
        CREATE TABLE blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
        CREATE TABLE blob_uses (
            session TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
            hash TEXT NOT NULL REFERENCES blobs (hash),
            PRIMARY KEY (session, hash)
        );
        CREATE TABLE spending (at REAL NOT NULL, profile TEXT NOT NULL, cost_usd REAL NOT NULL);
        CREATE INDEX spending_by_profile ON spending (profile, at);
        CREATE INDEX blob_uses_by_hash ON blob_uses (hash);
        CREATE TABLE tool_calls (
            session TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
            project TEXT NOT NULL, model TEXT NOT NULL, tool TEXT NOT NULL,
            at REAL NOT NULL, failed INTEGER NOT NULL, seconds REAL
        );
        CREATE INDEX tool_calls_by_tool ON tool_calls (project, model, tool, at);
        CREATE INDEX tool_calls_by_session ON tool_calls (session)
    """
    for statement in statements.split(";"):
        db.execute(statement)
    _create_search_index(db)
    _create_approved_tools(db)
    db.execute("PRAGMA user_version = 1")


@migrations()
def record_authorship(db: Database) -> None:
    """Raises the format version to 2, without changing any table.

    This keeps out earlier versions, which cannot read `files_written` and would undo the user's edits.
    """
    db.execute("PRAGMA user_version = 2")


def _create_search_index(db: Database) -> None:
    """Creates the full-text index of events. It stores no text itself, and triggers keep it up to date."""
    db.execute("""
        CREATE VIEW event_texts AS
        SELECT id,
            coalesce(json_extract(body, at || '.title') || char(10), '')
            || coalesce(json_extract(body, at || '.command') || char(10), '')
            || coalesce(json_extract(body, at || '.text'), json_extract(body, at || '.output'))
            || coalesce(char(10) || json_extract(body, at || '.diff'), '') AS text
        FROM (SELECT id, body, CASE type WHEN 'delegated' THEN '$.event' ELSE '$' END AS at FROM events)
        WHERE json_extract(body, at || '.type')
            IN ('user_message', 'model_response', 'tool_finished', 'note', 'checked')
    """)
    db.execute("CREATE VIRTUAL TABLE search USING fts5 (text, content = event_texts, content_rowid = id)")
    db.execute("""
        CREATE TRIGGER index_event AFTER INSERT ON events BEGIN
            INSERT INTO search (rowid, text) SELECT id, text FROM event_texts WHERE id = new.id;
        END
    """)
    db.execute("""
        CREATE TRIGGER unindex_event BEFORE DELETE ON events BEGIN
            INSERT INTO search (search, rowid, text)
            SELECT 'delete', id, text FROM event_texts WHERE id = old.id;
        END
    """)


def _create_approved_tools(db: Database) -> None:
    """Creates the table of custom tools that the user approved in each session.

    A fork inherits its parent's approvals. An imported session has no parent, so it gets none.
    """
    db.execute("""
        CREATE TABLE approved_tools (
            session TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
            digest TEXT NOT NULL,
            PRIMARY KEY (session, digest)
        )
    """)
    db.execute("""
        CREATE TRIGGER inherit_approved_tools AFTER INSERT ON sessions BEGIN
            INSERT INTO approved_tools
            SELECT new.id, digest FROM approved_tools WHERE session = new.parent_id;
        END
    """)
