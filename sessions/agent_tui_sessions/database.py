"""Opens the SQLite file of sessions."""

import os
import sqlite3
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path

from . import errors
from .errors import NewerFormat

FORMAT_VERSION = 2
BUSY_SECONDS = 30


def explained(path: Path) -> AbstractContextManager[None]:
    return errors.explained(path, sqlite3.Error)


def open_database(path: Path) -> sqlite3.Connection:
    """Opens the SQLite file, creating or migrating it if needed. Statements outside a `BEGIN` autocommit."""
    with explained(path), ExitStack() as on_failure:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # SQLite gives its journal files the permissions of this one.
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        db = on_failure.enter_context(closing(_connect(path)))
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise NewerFormat(f"The session store {path}", version, FORMAT_VERSION)
        if version < FORMAT_VERSION:
            from .migrations import migrate

            db.close()  # sqlite-utils may use another copy of SQLite, and two must not share a file
            migrate(path, BUSY_SECONDS)
            db = on_failure.enter_context(closing(_connect(path)))
        for setting in ("foreign_keys", "secure_delete", "recursive_triggers"):
            db.execute(f"PRAGMA {setting} = ON")
        on_failure.pop_all()
    return db


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
