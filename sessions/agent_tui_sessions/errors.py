"""Errors of the session store. Each message is for the user, and names the cause and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Before the first message is saved there is no session, and `-c` would go on with an older one.
RESUME_HINT = "If the work had begun, every finished step was saved: go on with `agent-tui -c`."


class SessionError(Exception):
    """The session asked for cannot be found or used."""


class SessionBusy(SessionError):
    """Another process is writing to the session."""


class StoreError(Exception):
    """The store cannot be read or written: a full disk, a damaged file or a newer format."""


class SessionTaken(StoreError):
    """Another process has taken over the session, so this one may no longer write to it."""

    def __init__(self, session_id: str) -> None:
        super().__init__(
            f"Session {session_id} was taken over by another process, so this one has stopped writing to it. "
            f"`agent-tui sessions show {session_id}` shows how it went on."
        )


class ConnectionLost(StoreError):
    """The database server cannot be reached. A write in progress may or may not have been saved."""


class NewerFormat(StoreError):
    """The data was written by a later version of agent-tui."""

    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format {found}, and this version of agent-tui reads up to {known}. "
            "It was left untouched. Upgrade agent-tui to open it."
        )


@contextmanager
def explained(path: Path, *kinds: type[Exception]) -> Iterator[None]:
    """Turns an `OSError`, or an error of one of `kinds`, into a `StoreError` that says what to do."""
    failures: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except failures as error:
        raise StoreError(f"The session store {path} cannot be used: {error}. {_fix(error)}") from error


def _fix(error: Exception) -> str:
    text = str(error).lower()
    if any(sign in text for sign in ("full", "no space", "quota", "i/o error", "too large")):
        return f"Free some disk space and try again. {RESUME_HINT}"
    if "malformed" in text or "not a database" in text:
        return "The file is damaged. Run `agent-tui sessions restore BACKUP`, or move it aside to start anew."
    if "locked" in text:
        return "Another program keeps it locked. Close that program and try again."
    return "Check that you can write to that folder, or set AGENT_TUI_HOME to another."
