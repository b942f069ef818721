"""The error for anything that the user can put right before a run."""


class UsageError(Exception):
    """Bad flags, settings or input. The message names the cause and the fix; the exit code is 2."""
