"""Which of the tools in a session's log were approved on this machine. A log alone cannot prove that."""

from .store import Store


def approve(store: Store, session_id: str, digest: str) -> None:
    store.execute("INSERT INTO approved_tools VALUES (?, ?) ON CONFLICT DO NOTHING", session_id, digest)


def is_approved(store: Store, session_id: str, digest: str) -> bool:
    sql = "SELECT 1 FROM approved_tools WHERE session = ? AND digest = ?"
    return bool(store.query(sql, session_id, digest))
