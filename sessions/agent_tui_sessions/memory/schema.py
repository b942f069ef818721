"""The schema of a file of memories. A released step never changes: add one."""

from pathlib import Path

import apsw

from ..errors import StoreError
from .connection import transaction

STEPS = [
    """
    CREATE TABLE memories (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        revision INTEGER NOT NULL UNIQUE,
        text TEXT NOT NULL, origin TEXT NOT NULL, session TEXT NOT NULL,
        source TEXT NOT NULL, source_hash TEXT NOT NULL, expires REAL, question TEXT NOT NULL,
        stale INTEGER NOT NULL, created REAL NOT NULL, updated REAL NOT NULL,
        gist TEXT NOT NULL
    );
    CREATE INDEX memories_by_gist ON memories (gist);
    CREATE INDEX memories_by_source ON memories (source);
    CREATE INDEX memories_by_expiry ON memories (expires) WHERE expires IS NOT NULL;
    CREATE TABLE audit (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        memory INTEGER NOT NULL, at REAL NOT NULL, action TEXT NOT NULL, actor TEXT NOT NULL,
        old_text TEXT NOT NULL
    );
    CREATE INDEX audit_by_memory ON audit (memory);
    CREATE VIRTUAL TABLE search USING fts5 (words, tokenize = 'porter unicode61 remove_diacritics 2');
    INSERT INTO search (search, rank) VALUES ('secure-delete', 1);
    CREATE TABLE identity AS SELECT lower(hex(randomblob(8))) AS id;
    """,
]


def migrate(db: apsw.Connection, path: Path) -> None:
    if _version(db, path) == len(STEPS):
        return
    with transaction(db):
        for step in STEPS[_version(db, path) :]:
            db.execute(step)
        db.pragma("user_version", len(STEPS))


def _version(db: apsw.Connection, path: Path) -> int:
    version = int(db.execute("PRAGMA user_version").get)
    if version > len(STEPS):
        raise StoreError(
            f"The memories in {path} have format {version}, and this version of agent-tui reads up to "
            f"{len(STEPS)}. They were left untouched. Upgrade agent-tui to open them."
        )
    return version
