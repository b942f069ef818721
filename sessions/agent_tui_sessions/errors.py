"""Errors whose message is written for the user: it names the cause and the fix."""


class SessionError(Exception):
    """The session asked for cannot be found or used."""


class SessionBusy(SessionError):
    """Another process is writing to the session."""


class StoreError(Exception):
    """The store cannot be read or written: a full disk, a damaged file or a newer format."""


class SessionTaken(StoreError):
    """Another process has taken the session over, so this one may write no more to it."""

    def __init__(self, session_id: str) -> None:
        super().__init__(
            f"Session {session_id} was taken over by another process, so this one has stopped writing to it. "
            f"`agent-tui sessions show {session_id}` shows how it went on."
        )


class ConnectionLost(StoreError):
    """The store's server is out of reach. A write that was under way may or may not have been saved."""


class NewerFormat(StoreError):
    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format {found}, and this version of agent-tui reads up to {known}. "
            "It was left untouched. Upgrade agent-tui to open it."
        )
