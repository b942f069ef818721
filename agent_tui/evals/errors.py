"""What keeps a trial from being graded. None of it says anything about the agent."""

from agent_tui.errors import UsageError
from agent_tui.util import logs
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError, StoreError


class EvalError(Exception):
    """The trial is an error: neither a pass nor a fail."""


class OutOfBudget(Exception):
    """The trial is left for a later run with more money."""


def explain(error: Exception) -> str:
    is_foreseen = isinstance(
        error, EvalError | UsageError | SandboxError | SessionError | StoreError | OSError
    )
    return str(error) if is_foreseen else logs.unexpected(error)
