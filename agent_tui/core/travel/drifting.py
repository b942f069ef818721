"""What has happened to the files while a session was not looking."""

from agent_tui_sandboxes.checkpoints import Checkpoints
from agent_tui_sandboxes.checkpoints.comparing import change_of
from agent_tui_sessions.journal import Journal

from .history import checkpoints_of


async def drift(journal: Journal, checkpoints: Checkpoints) -> list[str]:
    """The files that have changed since the session's last checkpoint."""
    last = next(
        (named[-1] for event in reversed(journal.state.log) if (named := checkpoints_of(event))), None
    )
    if last is None or not checkpoints.objects.has(last):
        return []

    def changed() -> list[str]:
        differences = checkpoints.trees.differences(last, checkpoints.take().id)
        return sorted(difference.path for difference in differences if change_of(difference))

    return await checkpoints.in_thread(changed)
