"""Turns an exception into a message and an exit code."""

import errno
import sys

from agent_tui.errors import UsageError
from agent_tui.util import logs
from agent_tui.util.text import plain
from agent_tui_sandboxes.errors import SandboxError, SandboxUnavailable
from agent_tui_sessions.errors import SessionError, StoreError

_NOTHING_RAN = (UsageError, SessionError, SandboxUnavailable, StoreError)


def is_explained(error: BaseException) -> bool:
    """Whether the error's message was written for the user."""
    return isinstance(error, (*_NOTHING_RAN, SandboxError))


def report(error: Exception) -> int:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message = f"{error.filename or 'The output'} cannot be written: {error.strerror}. Free some space."
    else:
        message = str(error) if is_explained(error) else logs.unexpected(error)
    print(f"agent-tui: {plain(message)}", file=sys.stderr)
    return 2 if isinstance(error, _NOTHING_RAN) else 1
