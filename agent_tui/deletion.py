"""Deletes sessions with all that belongs to them: log, blobs, command output and checkpoints."""

from collections.abc import Iterator, Sequence

from agent_tui.core.travel.keeping import drop_unused_checkpoints
from agent_tui_sessions.maintenance import erase, maintaining, refuse_if_in_use, scrub
from agent_tui_sessions.store import SessionInfo, Store


def delete_sessions(store: Store, sessions: Sequence[SessionInfo]) -> bool:
    """Refuses if one is in use. Returns False if a reader kept old pages in the write-ahead log for now."""
    with maintaining(store.folder):
        doomed = dict.fromkeys(found for info in sessions for found in _with_sub_agents(store, info.id))
        refuse_if_in_use(map(store.lock_path, doomed))
        for session_id in doomed:
            erase(store, session_id)
        is_clean = scrub(store)
        # Every project: a session that moved has left checkpoints in its first one.
        for row in store.query("SELECT id FROM projects"):
            drop_unused_checkpoints(store, row["id"])
    return is_clean


def _with_sub_agents(store: Store, session_id: str) -> Iterator[str]:
    """Theirs come first: no list shows them, so an interrupted deletion must not leave them behind."""
    for row in store.query("SELECT id FROM sessions WHERE parent_id = ? AND kind != 'main'", session_id):
        yield from _with_sub_agents(store, row["id"])
    yield session_id
