"""The workspace that a command was started in."""

from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui_sandboxes.workspace import Workspace


def current_workspace() -> Workspace:
    try:
        return Workspace.around(Path.cwd())
    except OSError as error:
        raise UsageError("The current folder is gone or cannot be read. Change to another one.") from error
