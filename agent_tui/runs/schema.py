"""The ledger's tables. A step that has been released never changes; a new format is one more step."""

import json
from typing import Any

from agent_tui_sessions.journal import without_surrogates
from agent_tui_sessions.store import Store

PART = "runs"
STEPS = [
    """
    CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        owner TEXT NOT NULL,
        lane TEXT NOT NULL,
        spec TEXT NOT NULL,
        schedule TEXT,
        status TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL,
        updated DOUBLE PRECISION NOT NULL,
        due DOUBLE PRECISION NOT NULL,
        host TEXT,
        attempts BIGINT NOT NULL DEFAULT 0,
        crashes BIGINT NOT NULL DEFAULT 0,
        cancelling BIGINT NOT NULL DEFAULT 0,
        posted BIGINT NOT NULL DEFAULT 0,
        released_seq BIGINT NOT NULL DEFAULT 0,
        resumed_seq BIGINT NOT NULL DEFAULT 0,
        base_commit TEXT,
        head_commit TEXT,
        last_commit TEXT,
        branch TEXT,
        result TEXT,
        error TEXT
    );
    CREATE INDEX runs_by_status ON runs (status, due);
    CREATE INDEX runs_by_owner ON runs (owner, created);
    CREATE INDEX runs_by_host ON runs (host);
    CREATE TABLE run_messages (
        run TEXT NOT NULL,
        number BIGINT NOT NULL,
        kind TEXT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (run, number)
    );
    CREATE TABLE run_work (run TEXT PRIMARY KEY, patch TEXT NOT NULL, pack TEXT NOT NULL);
    CREATE TABLE run_hosts (id TEXT PRIMARY KEY, lane TEXT NOT NULL, lease_until DOUBLE PRECISION NOT NULL);
    CREATE TABLE run_schedules (
        id TEXT PRIMARY KEY,
        owner TEXT NOT NULL,
        spec TEXT NOT NULL,
        cron TEXT NOT NULL,
        zone TEXT NOT NULL,
        missed TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL,
        due DOUBLE PRECISION NOT NULL
    )
    """
]


def ensure_tables(store: Store) -> None:
    store.ensure_tables(PART, STEPS)


def as_json(value: Any) -> str:
    return json.dumps(without_surrogates(value))


def placeholders(count: int) -> str:
    """That many `?`, for `IN (...)`."""
    return ", ".join("?" * count)
