"""Removes sessions from the store so that no trace of their text is left in its files."""

import os
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from .database import explained
from .driver import sqlite3
from .errors import SessionBusy
from .locks import is_locked, locked, try_lock
from .store import Store


def maintaining(folder: Path) -> AbstractContextManager[None]:
    """Keeps a deletion, a backup and a restore from overlapping. Runs go on meanwhile."""
    return locked(folder / "locks" / "maintenance")


def refuse_if_in_use(locks: Iterable[Path]) -> None:
    for path in filter(is_locked, locks):
        raise _busy(path.name)


def _busy(session_id: str) -> SessionBusy:
    return SessionBusy(
        f"Session {session_id} is in use. Quit that run, or halt all runs with `agent-tui stop`."
    )


def erase(store: Store, session_id: str) -> None:
    """Call `scrub` afterwards. A fork has its own copy of the log, and keeps the blobs that it uses."""
    with explained(store.path), ExitStack() as stack:
        lock = try_lock(store.lock_path(session_id))
        if lock is None:
            raise _busy(session_id)
        stack.callback(os.close, lock)
        with store.transaction():
            store.db.execute("DELETE FROM sessions WHERE id = ?", [session_id])
            store.db.execute("DELETE FROM blobs WHERE hash NOT IN (SELECT hash FROM blob_uses)")
        with suppress(FileNotFoundError):
            shutil.rmtree(store.output_folder(session_id))
        store.lock_path(session_id).unlink()


def scrub(store: Store) -> bool:
    """Clears erased text out of the index, free pages and the WAL. False if a reader keeps the WAL in use."""
    with store.transaction():
        store.db.execute("INSERT INTO search (search) VALUES ('optimize')")
    # This needs room for a copy of the store. Freed pages are zeroed in any case.
    with suppress(sqlite3.OperationalError):
        store.db.execute("VACUUM")
    return not store.query("PRAGMA wal_checkpoint(TRUNCATE)")[0]["busy"]
