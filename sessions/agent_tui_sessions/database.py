"""Opens the SQLite file through sqlite-utils, and turns its failures into messages that say what to do."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from . import errors
from .errors import NewerFormat
from .locks import locked
from .migrations import FORMAT_VERSION, migrations

__all__ = ["Database", "Migrations", "sqlite3"]
BUSY_SECONDS = 30


@contextmanager
def _without_numpy() -> Iterator[None]:
    """sqlite-utils imports numpy wherever it is installed, which slows each launch for types we never use."""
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

# Merely installing pysqlite3 changes the driver, and its exceptions with it.
sqlite3 = utils.sqlite3  # type: ignore[attr-defined]


def explained(path: Path) -> AbstractContextManager[None]:
    return errors.explained(path, sqlite3.Error)


def open_database(path: Path) -> Database:
    with explained(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # SQLite gives its journal files the permissions of this one.
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        connection = sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False)
        db = Database(connection, execute_plugins=False)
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
