"""Makes a session's file changes in a checkout that lacks them, as after an import."""

from agent_tui import paths
from agent_tui.core.travel.history import writes
from agent_tui.core.travel.keeping import checkpoints_here
from agent_tui_sandboxes.checkpoints import Checkpoints, Comparison
from agent_tui_sandboxes.checkpoints.comparing import describe
from agent_tui_sandboxes.checkpoints.planning import Episode, plan_reversal
from agent_tui_sandboxes.checkpoints.restoring import apply_edits
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.journal import Journal


async def apply_changes(
    journal: Journal, workspace: Workspace, dry_run: bool = False
) -> tuple[Comparison, dict[str, str]]:
    """Returns what changes, and why each conflicting file is left as it is.

    Nothing is logged: the files come to be as the log already says, so undo takes them back turn by turn.
    """
    episodes = [write.episode for write in writes(journal.state.log)]
    # To do a step is to take back its opposite.
    opposites = [Episode(episode.after, episode.before) for episode in reversed(episodes) if episode.after]
    folder = checkpoints_here(journal.store, journal.info.project, journal.state.log)
    checkpoints = Checkpoints(folder, workspace, journal.id, [paths.config_folder(), paths.data_folder()])
    try:
        plan = await checkpoints.in_thread(plan_reversal, checkpoints, opposites)
        if dry_run:
            preview = await checkpoints.in_thread(describe, checkpoints.objects, sorted(plan.edits.values()))
            return preview, plan.conflicts
        before, after, failures = await checkpoints.in_thread(
            apply_edits, checkpoints, plan.edits, plan.moves
        )
        return await checkpoints.compare(before, after), plan.conflicts | failures
    finally:
        await checkpoints.close()
