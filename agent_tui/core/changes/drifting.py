"""What has happened to the files while a session was not looking."""

from collections.abc import Iterator, Sequence

from agent_tui_sandboxes.checkpoints.compare import change_of
from agent_tui_sandboxes.checkpoints.store import Checkpoints
from agent_tui_sessions.events import Event, FilesWritten, Restored
from agent_tui_sessions.journal import Journal

from .file_log import checkpoints_of


async def drift(journal: Journal, checkpoints: Checkpoints) -> list[str]:
    """The files that have changed since the model last worked, but for restores, of which it is told."""
    gaps = [(start, end) for start, end in _gaps(journal.state.log) if checkpoints.objects.has(start)]

    def changed() -> list[str]:
        now = checkpoints.take().id
        found = (item for start, end in gaps for item in checkpoints.trees.differences(start, end or now))
        return sorted({difference.path for difference in found if change_of(difference)})

    return await checkpoints.in_thread(changed) if gaps else []


def _gaps(log: Sequence[Event]) -> Iterator[tuple[str, str | None]]:
    """Pairs of checkpoints with nothing of the session's between them. None stands for now."""
    end = None
    for event in reversed(log):
        # The model has not seen what a background command wrote, nor what else that checkpoint caught.
        if (named := checkpoints_of(event)) and not isinstance(event, FilesWritten):
            yield named[-1], end
            if not isinstance(event, Restored):
                return
            end = event.before
