"""Opens the SQLite file, and turns its failures into messages that say what to do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .driver import Database, sqlite3
from .errors import NewerFormat, StoreError
from .locks import locked
from .migrations import FORMAT_VERSION, migrations

BUSY_SECONDS = 30


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"The session store {path} cannot be used: {error}. {_fix(error)}") from error


def _fix(error: Exception) -> str:
    text = str(error).lower()
    if any(sign in text for sign in ("full", "no space", "quota", "i/o error", "too large")):
        return "Free some disk space, then go on with `agent-tui -c`; every finished step was saved."
    if "malformed" in text or "not a database" in text:
        return "The file is damaged. Run `agent-tui sessions restore BACKUP`, or move it aside to start anew."
    if "locked" in text:
        return "Another program keeps it locked. Close that program and try again."
    return "Check that you can write to that folder, or set AGENT_TUI_HOME to another."


def open_database(path: Path) -> Database:
    with explained(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # SQLite gives its journal files the permissions of this one.
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        db = Database(sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False))
        try:
            _prepare(db, path)
        except BaseException:
            db.close()
            raise
    return db


def _prepare(db: Database, path: Path) -> None:
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise NewerFormat(f"The session store {path}", version, FORMAT_VERSION)
    if version < FORMAT_VERSION:
        # sqlite-utils looks for pending migrations without a lock, and first runs may start together.
        with locked(path.parent / "locks" / "migrate"):
            db.enable_wal()
            migrations.apply(db)
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = ON")
