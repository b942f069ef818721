"""What the service keeps in the session store. A released step never changes; add one."""

from agent_tui_sessions.store import Store

STEPS = (
    """CREATE TABLE server_keys (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, digest TEXT NOT NULL UNIQUE, note TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL, expires DOUBLE PRECISION, revoked DOUBLE PRECISION)""",
    """CREATE TABLE server_requests (
        owner TEXT NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL, run TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL, PRIMARY KEY (owner, name))""",
)


def ensure_tables(store: Store) -> None:
    store.ensure_tables("server", STEPS)
