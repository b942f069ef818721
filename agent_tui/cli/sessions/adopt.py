"""`sessions adopt`: moves sessions and state from a repository's earlier path to its current one."""

import os
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from agent_tui.config import paths, sources
from agent_tui.errors import UsageError
from agent_tui.extensions.custom_tools.storage import KeptTools
from agent_tui.history.checkpoint_storage import adopt_checkpoints
from agent_tui.ui.prompt.history import History
from agent_tui.util.text import one_line
from agent_tui.util.units import counted
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.maintenance import refuse_if_in_use
from agent_tui_sessions.memory.collection import MemoryCollection
from agent_tui_sessions.memory.layout import project_key
from agent_tui_sessions.store import Store

from ..inputs import current_project, current_workspace


def run_adopt(store: Store, arguments: Namespace) -> None:
    project = current_project(store)
    if arguments.folder is None:
        _list_lost_folders(store)
        return
    old = _project_of(store, arguments.folder)
    if old == project:
        raise UsageError(f"{arguments.folder} is this repository. Name the folder where it was before.")
    sessions = _move_sessions(store, old, project)
    memories = _move_state(store, paths.project_folder(old), paths.project_folder(project))
    print(f"Moved {_summary(sessions, memories)} here.")


def _project_of(store: Store, folder: Path) -> str:
    for name in (os.path.normpath(folder), os.path.realpath(folder)):
        for row in store.query("SELECT id FROM projects WHERE path = ?", name):
            return str(row["id"])
    raise UsageError(
        f"Nothing is stored for {folder}. `agent-tui sessions adopt` lists the folders that are gone."
    )


def _list_lost_folders(store: Store) -> None:
    lines = []
    for row in store.query("SELECT id, path FROM projects ORDER BY path"):
        if os.path.isabs(row["path"]) and not os.path.exists(row["path"]):
            sessions = len(store.sessions(row["id"]))
            memories = sum(len(it.select()) for it in _memory_collections(store, row["id"]))
            if sessions or memories:
                lines.append(f"{one_line(row['path'], 4096)}  {_summary(sessions, memories)}")
    print("\n".join(lines) or "No folder with sessions or memories is gone.")
    print("To move a folder's here: agent-tui sessions adopt FOLDER")


def _move_sessions(store: Store, old: str, project: str) -> int:
    count = len(store.sessions(old))
    ids = [row["id"] for row in store.query("SELECT id FROM sessions WHERE project = ?", old)]
    refuse_if_in_use(store.in_use(ids))
    for info in map(store.find, ids):
        with closing(Journal(store, info)):  # its lock keeps a writer from saving the old project again
            adopt_checkpoints(store, info, project)
            with store.transaction():
                store.execute("UPDATE sessions SET project = ? WHERE id = ?", project, info.id)
                store.execute("UPDATE tool_calls SET project = ? WHERE session = ?", project, info.id)
    return count


def _move_state(store: Store, old: Path, new: Path) -> int:
    """Moves prompt history, kept tools and memories, and returns the number of memories.

    A worktree's folder is only a link to its repository's, so it has nothing to move.
    """
    if old.is_symlink() or project_key(old) == project_key(new):
        return 0
    History(new).take_over(History(old))
    theirs, ours = KeptTools(old), KeptTools(new)
    for name, tool in theirs.read().tools.items():
        if name not in ours.read().tools:
            ours.keep(tool)
            theirs.drop(name)
    pairs = zip(
        _memory_collections(store, project_key(old)),
        _memory_collections(store, project_key(new)),
        strict=True,
    )
    return sum(target.take_over(source) for source, target in pairs)


def _memory_collections(store: Store, project: str) -> list[MemoryCollection]:
    """The project's memories, for each profile that can be chosen here. They are already scrubbed."""
    files = (sources.read_file(sources.user_path()), sources.read_repository(current_workspace().root))
    profiles = sorted({"default", *(name for file in files for name in file.profiles)})
    return [store.shelf(profile, project, str) for profile in profiles]


def _summary(sessions: int, memories: int) -> str:
    return f"{counted(sessions, 'session')} and {memories} {'memory' if memories == 1 else 'memories'}"
