"""Deletes sessions, and provides the lock that deletions, backups and restores share."""

import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from .errors import SessionBusy, explained
from .locks import locked
from .store import Store


def maintenance_lock(folder: Path) -> AbstractContextManager[None]:
    """Keeps a deletion, a backup and a restore from overlapping. Running sessions do not wait for it."""
    return locked(folder / "locks" / "maintenance")


def refuse_if_in_use(held: Iterable[str]) -> None:
    for session_id in held:
        raise _busy(session_id)


def _busy(session_id: str) -> SessionBusy:
    return SessionBusy(
        f"Session {session_id} is in use. Quit that run, or halt all runs with `agent-tui stop`."
    )


def erase(store: Store, session_id: str) -> None:
    """Deletes a session; call `store.scrub` afterwards.

    Its forks keep their own log and the blobs they use.
    """
    claim = store.claim(session_id)
    if claim is None:
        raise _busy(session_id)
    try:
        with claim.writing():
            store.remove(session_id)
        for folder in (store.output_folder(session_id), store.unsaved_folder(session_id)):
            with explained(store.folder), suppress(FileNotFoundError):
                shutil.rmtree(folder)
    finally:
        claim.release()
