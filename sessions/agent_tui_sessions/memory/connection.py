"""Opens memory's SQLite files through apsw, which can load extensions where Python's own driver cannot.

A connection lasts for one piece of work, so any thread can do it and a restore can swap the files.
There is no write-ahead log, in which forgotten text would linger.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from ..errors import StoreError

BUSY_SECONDS = 30


class Damaged(StoreError):
    """The file is not a sound database."""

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
    """Takes the write lock first: a read that turns into a write fails at once under contention."""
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
