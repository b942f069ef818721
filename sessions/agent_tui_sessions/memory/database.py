"""The SQLite files of memories: connections, schema and backups.

They are opened with apsw, which can load extensions where Python's own driver cannot. A connection lasts for
one operation, so any thread can use a file and a restore can swap it. There is no write-ahead log, since
forgotten text would stay in it.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from ..errors import StoreError
from .layout import FOLDER

BUSY_SECONDS = 30
# A released step never changes: add one.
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


class Damaged(StoreError):
    """The file is corrupt, or is not a database."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged. Run `agent-tui sessions restore BACKUP`, or move it aside to start anew."
        )


@contextmanager
def connect(path: Path) -> Iterator[apsw.Connection]:
    try:
        if not path.exists():
            _create(path)
        with closing(apsw.Connection(str(path))) as db:
            db.set_busy_timeout(BUSY_SECONDS * 1000)
            db.execute("PRAGMA secure_delete = ON").fetchall()
            yield db
    except (apsw.CorruptError, apsw.NotADBError) as error:
        raise Damaged(path) from error
    except (apsw.Error, OSError) as error:
        raise StoreError(
            f"{path} cannot be used: {error}. Check that its disk has room, that you can write to it, "
            "and that no other program keeps it locked."
        ) from error


@contextmanager
def transaction(db: apsw.Connection) -> Iterator[None]:
    """A transaction that takes the write lock at once.

    Taking it later, after a read, would fail without waiting if another connection is writing.
    """
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def _create(path: Path) -> None:
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
    # Not open and close: closing a descriptor would drop the locks that another thread holds on the file.
    temporary = path.with_name(f".{os.urandom(8).hex()}")
    temporary.touch(mode=0o600)
    try:
        os.link(temporary, path)
    except FileExistsError:
        pass
    finally:
        temporary.unlink()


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


def copy_memory_files(store_folder: Path, target: Path) -> Iterator[tuple[str, Path]]:
    """Copies each memory database to `target`, even while in use. Yields its relative name and the copy."""
    for path in sorted(store_folder.glob(f"{FOLDER}/*/*.db")):
        name = path.relative_to(store_folder)
        with connect(path) as db, connect(target / name) as copy, copy.backup("main", db, "main") as backup:
            backup.step()
        yield name.as_posix(), target / name


def check_memory_files(store_folder: Path) -> None:
    for path in store_folder.glob(f"{FOLDER}/*/*.db"):
        with connect(path) as db:
            migrate(db, path)
            if db.execute("PRAGMA quick_check(1)").get != "ok":
                raise StoreError(f"{path} is damaged.")
