"""The session that a time travel command works on, and the folder that it works in."""

import argparse
from dataclasses import replace
from pathlib import Path

from agent_tui import config
from agent_tui.errors import UsageError
from agent_tui.settings import Settings
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.state import State
from agent_tui_sessions.store import SessionInfo, Store

from .places import current_workspace


def add_session_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="the session (default: this repository's newest)")


def current_project(store: Store) -> str:
    workspace = current_workspace()
    return store.project_at(workspace.root, workspace.identity)


def choose_session(store: Store, prefix: str | None) -> SessionInfo:
    project = current_project(store)  # first, as it notices a repository that was moved
    if prefix is not None:
        return store.find(prefix)
    for info in store.sessions(project, limit=1):
        return info
    raise UsageError(
        f"There is no session in {current_workspace().root}. Give an ID, or change to its folder."
    )


def setting_of(info: SessionInfo, state: State, **flags: str | None) -> tuple[Workspace, Settings]:
    """A session's own folder while that exists, else the current one, with the settings that it ran under."""
    workspace = current_workspace()
    home = Path(info.workspace)
    if home != workspace.root and home.is_dir():
        workspace = Workspace(home, home)
    given = {name: value for name, value in flags.items() if value is not None}
    settings = config.load(workspace.root, given, batch=True, resumed=state.configured).settings
    added = ((workspace.root / Path(name).expanduser()).resolve() for name in settings.add_dir)
    return replace(workspace, added=tuple(folder for folder in added if folder.is_dir())), settings
