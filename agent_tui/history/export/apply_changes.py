"""Makes a session's file changes in a checkout that lacks them, as after an import."""

from agent_tui.config import paths
from agent_tui.core.changes.file_log import writes
from agent_tui_sandboxes.checkpoints.compare import Change, Comparison, describe
from agent_tui_sandboxes.checkpoints.restore import apply_edits
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.checkpoints.undo_plan import ChangeRange, plan_undo_edits
from agent_tui_sandboxes.git import kept_files
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.journal import Journal

from ..checkpoint_storage import local_checkpoints


async def apply_changes(
    journal: Journal, workspace: Workspace, dry_run: bool = False
) -> tuple[Comparison, dict[str, str]]:
    """Applies the session's changes, and returns them with the reason for each conflict.

    A conflicting file is left as it is. Nothing is logged: the log already describes these changes, so undo
    takes them back turn by turn.
    """
    episodes = [write.episode for write in writes(journal.state.log)]
    # Applying a change is the same as undoing its reverse.
    opposites = [
        ChangeRange(episode.after, episode.before) for episode in reversed(episodes) if episode.after
    ]
    folder = local_checkpoints(journal.store, journal.info.project, journal.state.log)
    checkpoints = Checkpoints(folder, workspace, journal.id, [paths.config_folder(), paths.data_folder()])
    kept = journal.store.unsaved_folder(journal.id)
    newer = set(kept_files.kept_names(kept))  # than any checkpoint
    try:
        plan = await checkpoints.in_thread(plan_undo_edits, checkpoints, opposites)
        edits = {path: edit for path, edit in plan.edits.items() if path not in newer}
        failures: dict[str, str] = {}
        if dry_run:
            changed = await checkpoints.in_thread(describe, checkpoints.objects, sorted(edits.values()))
        else:
            before, after, failures = await checkpoints.in_thread(apply_edits, checkpoints, edits, plan.moves)
            changed = await checkpoints.compare(before, after)
        added, clashes = await checkpoints.in_thread(kept_files.put_back, kept, workspace.root, dry_run)
    finally:
        await checkpoints.close()
    changes = [*changed.changes, *changed.ignored, *(Change(path, "added") for path in added)]
    conflicts = {path: why for path, why in plan.conflicts.items() if path not in newer}
    return Comparison(changes, changed.diff), conflicts | failures | clashes
