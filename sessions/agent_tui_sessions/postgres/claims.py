"""Allows one writer for each session, across machines.

A claim is an advisory lock on the connection that writes. The server drops the lock with the connection, so a
dead holder is noticed at once, and one that was disconnected cannot commit. After reconnecting, a holder
compares its token in the table `claims` to learn whether the session was taken meanwhile.
"""

import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from ..errors import SessionBusy, SessionTaken, StoreError
from .connection import Connection, lock_key

_TAKE_OVER_SECONDS = 10
_HELD = """
    SELECT pid, classid::bigint << 32 | objid::bigint AS key FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def _key(session_id: str) -> int:
    return lock_key(f"session {session_id}")


class Claims:
    """The claims that one connection holds. It regains them after reconnecting."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        # Advisory locks are re-entrant, so a second claim from this connection must be refused here.
        self._held: dict[str, PostgresClaim] = {}
        self._taken: set[str] = set()  # lost to another, and not yet released
        db.on_reconnect = self._regain_all

    def claim(self, session_id: str) -> "PostgresClaim | None":
        # The lock of a process that was just killed takes a moment to go.
        for _ in range(5):
            with self.db.lock:
                self.db.reconnect_if_dropped()
                if session_id in self._held:
                    return None
                if claim := self._try_claim(session_id):
                    return claim
            time.sleep(0.02)
        return None

    def in_use(self, session_ids: Collection[str]) -> set[str]:
        held = {row["key"] for row in self.db.query(_HELD)} if session_ids else set()
        return {session_id for session_id in session_ids if _key(session_id) in held}

    def take_over(self, session_id: str) -> None:
        """Disconnects the holder, and deletes its token under the lock so that it cannot regain the claim."""
        key = _key(session_id)
        deadline = time.monotonic() + _TAKE_OVER_SECONDS
        with self.db.transaction():
            while not self.db.value("SELECT pg_try_advisory_xact_lock(?)", key):
                if time.monotonic() > deadline:
                    raise SessionBusy(f"The server has not ended the holder of {session_id} yet. Try again.")
                self.db.run(f"SELECT pg_terminate_backend(pid) FROM ({_HELD}) AS held WHERE key = ?", [key])
                time.sleep(0.005)
            self.db.run("DELETE FROM claims WHERE session = ?", [session_id])
            if self._held.pop(session_id, None):
                self._taken.add(session_id)
                self._unlock(session_id)

    def is_held(self, claim: "PostgresClaim") -> bool:
        return self._held.get(claim.session_id) is claim

    def refuse_if_taken(self, session_id: str) -> None:
        """Raises `SessionTaken` if another process took the session. For writes outside `Claim.writing`."""
        self.db.reconnect_if_dropped()
        if session_id in self._taken:
            raise SessionTaken(session_id)

    def release(self, claim: "PostgresClaim") -> None:
        with self.db.lock:
            self._taken.discard(claim.session_id)
            if not self.is_held(claim):
                return
            del self._held[claim.session_id]
            if self.db.is_up:
                with suppress(StoreError):
                    sql = "DELETE FROM claims WHERE session = ? AND token = ?"
                    self.db.run(sql, [claim.session_id, claim.token])
                with suppress(StoreError):
                    self._unlock(claim.session_id)

    def _try_claim(self, session_id: str) -> "PostgresClaim | None":
        claim = PostgresClaim(self, session_id)
        sql = "INSERT INTO claims VALUES (?, ?) ON CONFLICT (session) DO UPDATE SET token = excluded.token"
        is_locked = False
        try:
            with self.db.transaction():
                if not (is_locked := self._lock(session_id)):
                    return None
                self.db.run(sql, [session_id, claim.token])
        except StoreError:
            if is_locked and self.db.is_up:  # a rollback leaves the lock
                self._unlock(session_id)
            raise
        self._held[session_id] = claim
        self._taken.discard(session_id)
        return claim

    def _regain_all(self) -> None:
        lost = {session_id for session_id, claim in self._held.items() if not self._regain(claim)}
        self._taken |= lost
        for session_id in lost:
            del self._held[session_id]

    def _regain(self, claim: "PostgresClaim") -> bool:
        def is_ours() -> bool:
            return bool(
                claim.token == self.db.value("SELECT token FROM claims WHERE session = ?", session_id)
            )

        session_id = claim.session_id
        # Check before locking too: holding the lock even briefly could make the new holder's claim fail.
        if not (is_ours() and self._lock(session_id)):
            return False
        if is_ours():
            return True
        self._unlock(session_id)
        return False

    def _lock(self, session_id: str) -> bool:
        return bool(self.db.value("SELECT pg_try_advisory_lock(?)", _key(session_id)))

    def _unlock(self, session_id: str) -> None:
        self.db.run("SELECT pg_advisory_unlock(?)", [_key(session_id)])


class PostgresClaim:
    """The `Claim` on one session."""

    def __init__(self, claims: Claims, session_id: str) -> None:
        self.session_id = session_id
        self.token = secrets.token_hex(8)
        self._claims = claims

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._claims.db.transaction():
            if not self._claims.is_held(self):
                raise SessionTaken(self.session_id)
            yield

    def release(self) -> None:
        self._claims.release(self)
