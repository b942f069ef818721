"""Removes what runs have left on this machine. All of it blocks."""

from agent_tui_sessions.store import Store

from . import sites
from .records import ACTIVE


def remove_stray_worktrees(store: Store) -> int:
    """Those of killed hosts, and those of runs that have ended or moved since they were parked here."""

    def is_wanted(run_id: str, attempt: int) -> bool:
        rows = store.query("SELECT status, attempts, host FROM runs WHERE id = ?", run_id)
        # A host may have claimed it a moment ago, and be on its way to this worktree.
        return any(row["status"] in ACTIVE and row["attempts"] - attempt <= bool(row["host"]) for row in rows)

    return sites.sweep(is_wanted)
