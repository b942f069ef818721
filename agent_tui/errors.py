"""The error for anything that the user can put right before a run."""


class UsageError(Exception):
    """Bad flags, settings or input. The message names the cause and the fix; the exit code is 2."""


class NoModel(UsageError):
    """No model is set or can be found, or the one that is set has no key."""


class ResumeElsewhere(Exception):
    """Signals that the interface must reopen in the worktree of the session that the user picked."""

    def __init__(self, session_id: str, prompt: str | None = None) -> None:
        super().__init__(session_id)
        self.session_id = session_id
        self.prompt = prompt
