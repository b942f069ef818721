"""Tracks which hosts are alive, and queues the runs of dead ones again.

On a shared store, a host renews a lease. On a local one it holds a file lock instead, so that its death shows
at once and a sleeping laptop does not count as dead.
"""

import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path

from agent_tui_sessions.errors import SessionBusy
from agent_tui_sessions.locks import is_locked, try_lock
from agent_tui_sessions.store import Store

LEASE_SECONDS = 30.0
MAX_CRASHES = 8
TAKEOVER_LOCK = "runs: taking over"  # the name of a transaction, so that takeovers run one at a time


class Heartbeat:
    """A host's registration. Once others have found its lease expired, the host needs a new one."""

    def __init__(self, store: Store, lane: str, lease: float) -> None:
        self.id = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self._store = store
        self._lease = lease
        self._lock = None if store.shared else try_lock(_lock_path(store, self.id))
        store.execute("INSERT INTO run_hosts VALUES (?, ?, ?)", self.id, lane, store.now() + lease)

    def renew(self) -> bool:
        sql = "UPDATE run_hosts SET lease_until = ? WHERE id = ?"
        return bool(self._store.execute(sql, self._store.now() + self._lease, self.id))

    def leave_lane(self) -> None:
        """Marks the host as taking no new runs. It keeps those that it has."""
        self._store.execute("UPDATE run_hosts SET lane = '' WHERE id = ?", self.id)

    def end(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
        _forget(self._store, self.id)


def live_hosts(store: Store, lane: str) -> list[str]:
    rows = store.query("SELECT id FROM run_hosts WHERE lane = ? ORDER BY id", lane)
    dead = _dead_hosts(store)
    return [row["id"] for row in rows if row["id"] not in dead]


def recover_runs(store: Store, own: Heartbeat | None = None) -> None:
    """Removes dead hosts, revokes their sessions' claims, and queues their runs again."""
    for host in _dead_hosts(store) - {own.id if own else None}:
        _forget(store, host)
    orphans = "SELECT id, attempts FROM runs WHERE host > '' AND host NOT IN (SELECT id FROM run_hosts)"
    if not store.query(orphans):
        return
    with store.transaction(alone=TAKEOVER_LOCK):
        for row in store.query(orphans):
            with suppress(SessionBusy):  # its process is still exiting
                store.take_over(row["id"])
                count_crash(store, row["id"], row["attempts"])


def count_crash(store: Store, run_id: str, attempt: int) -> None:
    """Takes a run from its host and queues it again. After `MAX_CRASHES` it fails, as the likely cause."""
    error = f"The run lost its host {MAX_CRASHES} times. It may use too much memory: see the host's log."
    store.execute(
        """
        UPDATE runs SET host = NULL, crashes = crashes + 1, updated = ?,
            status = CASE WHEN crashes + 1 < ? THEN 'queued' ELSE 'failed' END,
            error = CASE WHEN crashes + 1 < ? THEN NULL ELSE ? END
        WHERE id = ? AND attempts = ? AND host IS NOT NULL
        """,
        *(store.now(), MAX_CRASHES, MAX_CRASHES, error, run_id, attempt),
    )


def _dead_hosts(store: Store) -> set[str]:
    if store.shared:
        return {
            row["id"] for row in store.query("SELECT id FROM run_hosts WHERE lease_until < ?", store.now())
        }
    hosts = (row["id"] for row in store.query("SELECT id FROM run_hosts"))
    return {host for host in hosts if not is_locked(_lock_path(store, host))}


def _forget(store: Store, host: str) -> None:
    store.execute("DELETE FROM run_hosts WHERE id = ?", host)
    _lock_path(store, host).unlink(missing_ok=True)


def _lock_path(store: Store, host: str) -> Path:
    return store.folder / "hosts" / host
