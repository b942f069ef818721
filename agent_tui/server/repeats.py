"""Idempotency keys: which run an earlier request made. Call these in the transaction that adds the run."""

import hashlib

from agent_tui_sessions.store import Store

from .errors import Refusal
from .schemas import NewRun

KEPT_SECONDS = 86_400


def earlier_run(store: Store, user: str, key: str, body: NewRun) -> str | None:
    store.execute(
        "DELETE FROM server_requests WHERE owner = ? AND created < ?", user, store.now() - KEPT_SECONDS
    )
    for row in store.query("SELECT digest, run FROM server_requests WHERE owner = ? AND name = ?", user, key):
        if row["digest"] != _digest(body):
            raise Refusal("conflict", "This Idempotency-Key came with another body before. Use a new key.")
        return str(row["run"])
    return None


def remember(store: Store, user: str, key: str, body: NewRun, run_id: str) -> None:
    sql = "INSERT INTO server_requests VALUES (?, ?, ?, ?, ?)"
    store.execute(sql, user, key, _digest(body), run_id, store.now())


def _digest(body: NewRun) -> str:
    return hashlib.sha256(body.model_dump_json(exclude_none=True).encode()).hexdigest()
