"""Opens a stored session's log, and finds its workspace and settings, also after its folder has moved."""

from dataclasses import replace
from pathlib import Path

from agent_tui.config.loader import load_config
from agent_tui.config.settings import Settings
from agent_tui.history.checkpoint_storage import adopt_checkpoints
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.state import State
from agent_tui_sessions.store import SessionInfo, Store


def open_journal(store: Store, info: SessionInfo, project: str, workspace: Workspace) -> Journal:
    """Opens a session's log.

    One from another project is moved to this one if its own folder is gone, and refused otherwise.
    """
    if info.project == project:
        return Journal(store, info)
    if Path(info.workspace).is_dir():
        raise SessionError(f"Session {info.id} belongs to {info.workspace}. Start agent-tui there.")
    journal = Journal(store, replace(info, project=project, workspace=str(workspace.root)))
    try:
        adopt_checkpoints(store, info, project)
        store.save(journal.info)
    except BaseException:
        journal.close()
        raise
    return journal


def workspace_and_settings(
    info: SessionInfo, state: State, here: Workspace, sandbox: str | None = None
) -> tuple[Workspace, Settings]:
    """The session's own folder while that exists, else `here`, with the settings that it ran under."""
    home = Path(info.workspace)
    workspace = Workspace(home, home) if home != here.root and home.is_dir() else here
    flags = {"sandbox": sandbox} if sandbox else {}
    settings = load_config(workspace.root, flags, batch=True, resumed=state.configured).settings
    added = ((workspace.root / Path(name).expanduser()).resolve() for name in settings.add_dir)
    return replace(workspace, added=tuple(folder for folder in added if folder.is_dir())), settings
