"""Errors that keep a trial from being graded. They do not count against the agent."""

from agent_tui.errors import UsageError
from agent_tui.util import logs
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.errors import SessionError, StoreError


class EvalError(Exception):
    """A failure outside the agent. The trial counts as an error: neither a pass nor a fail."""


class OutOfBudget(Exception):
    """The budget is used up. The trial stays pending, and can be resumed with a larger one."""


def explain(error: Exception) -> str:
    is_foreseen = isinstance(
        error, EvalError | UsageError | SandboxError | SessionError | StoreError | OSError
    )
    return str(error) if is_foreseen else logs.unexpected(error)
