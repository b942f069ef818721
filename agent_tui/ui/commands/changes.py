"""Looking over what the session has changed."""

from collections.abc import Sequence

from agent_tui.errors import UsageError
from agent_tui.ui.screens.review import Review
from agent_tui.util.text import clip
from agent_tui_sandboxes.checkpoints.compare import FileDiff
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError

from .history import confirm, travel_of
from .host import Host, require_idle

MAX_REVIEW_DIFF = 40_000  # characters; the agent can read the rest
_REVIEW = (
    "Review {subject} as a careful colleague would. Look for bugs, missed cases, security problems and "
    "missing tests, reading the code around them as needed. List what you find, worst first, each with its "
    "file and line, or say that you found nothing. Change nothing."
)


async def diff(host: Host, _: str) -> None:
    travel = travel_of(host)
    files = await travel.session_diff()
    if not files:
        raise UsageError("The files hold no change from this session.")

    async def revert(path: str, hunks: list[int] | None) -> Sequence[FileDiff]:
        nonlocal files
        try:
            require_idle(host)
            shown, files = files, await travel.session_diff()
            if files != shown:  # the hunks' numbers may no longer mean the same
                raise UsageError("The files have changed meanwhile. Look again.")
            await confirm(host, await travel.plan_revert(path, hunks))
            files = await travel.session_diff()
        except (UsageError, SessionError, SandboxError) as error:
            host.app.notify(str(error), severity="warning", markup=False)
        return files

    await host.app.push_screen_wait(Review(files, revert))


async def review(host: Host, focus: str) -> None:
    """With no changes of the session's own, the uncommitted ones are what the user can mean."""
    require_idle(host)
    files = await travel_of(host).session_diff()
    if not files and not host.engine.workspace.is_repository:
        raise UsageError("There is nothing to review: the files hold no change from this session.")
    parts = [_REVIEW.format(subject="this session's changes" if files else "the uncommitted changes")]
    if focus:
        parts.append(f"Pay most attention to this: {focus}")
    if files:
        parts.append(clip("".join(file.diff for file in files), MAX_REVIEW_DIFF))
    host.send("\n\n".join(parts))
