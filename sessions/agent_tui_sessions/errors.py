"""Errors whose message is written for the user: it names the cause and the fix."""


class SessionError(Exception):
    """The session asked for cannot be found or used."""


class SessionBusy(SessionError):
    """Another process is writing to the session."""


class StoreError(Exception):
    """The store cannot be read or written: a full disk, a damaged file or a newer format."""
