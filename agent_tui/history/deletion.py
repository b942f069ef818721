"""Deletes sessions with all that belongs to them: log, blobs, command output and checkpoints."""

from collections.abc import Sequence

from agent_tui_sessions.maintenance import erase, maintaining, refuse_if_in_use
from agent_tui_sessions.store import SessionInfo, Store

from .checkpoint_storage import drop_unused_checkpoints


def delete_sessions(store: Store, sessions: Sequence[SessionInfo]) -> bool:
    """Refuses if one is in use. Returns False if a reader kept old pages in the write-ahead log for now."""
    with maintaining(store.folder):
        refuse_if_in_use(store.in_use([info.id for info in sessions]))
        for info in sessions:
            erase(store, info.id)
        is_clean = store.scrub()
        # Every project: a session that moved has left checkpoints in its first one.
        for project in store.projects():
            drop_unused_checkpoints(store, project)
    return is_clean
