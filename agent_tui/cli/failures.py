"""Turns an exception into a message and an exit code."""

import errno
import sys

from agent_tui import logs
from agent_tui.errors import UsageError
from agent_tui.text import plain
from agent_tui_sandboxes.errors import SandboxError, SandboxUnavailable
from agent_tui_sessions.errors import SessionError, StoreError


def report(error: Exception) -> int:
    nothing_ran = isinstance(error, UsageError | SessionError | SandboxUnavailable | StoreError)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message = f"{error.filename or 'The output'} cannot be written: {error.strerror}. Free some space."
    else:
        message = str(error) if nothing_ran or isinstance(error, SandboxError) else logs.unexpected(error)
    print(f"agent-tui: {plain(message)}", file=sys.stderr)
    return 2 if nothing_ran else 1
