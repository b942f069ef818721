"""The workspace that a command was started in, and the session that it means."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from agent_tui.errors import UsageError
from agent_tui_sandboxes.workspace import Workspace

if TYPE_CHECKING:
    from agent_tui_sessions.store import SessionInfo, Store


def current_workspace() -> Workspace:
    try:
        return Workspace.around(Path.cwd())
    except OSError as error:
        raise UsageError("The current folder is gone or cannot be read. Change to another one.") from error


def current_project(store: "Store") -> str:
    workspace = current_workspace()
    return store.project_at(workspace.root, workspace.identity)


def sessions_here(store: "Store") -> list["SessionInfo"]:
    from agent_tui.wiring.stores import sessions_with_worktrees

    return sessions_with_worktrees(store, current_project(store))


def add_session_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="the session (default: this repository's newest)")


def choose_session(store: "Store", prefix: str | None) -> "SessionInfo":
    project = current_project(store)  # first, as it notices a repository that was moved
    if prefix is not None:
        return store.find(prefix)
    for info in store.sessions(project, limit=1):
        return info
    raise UsageError(
        f"There is no session here, in {current_workspace().root}. "
        "Give an ID: `agent-tui sessions list --all` shows the others."
    )
