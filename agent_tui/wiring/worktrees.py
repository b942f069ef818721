"""Creates git worktrees for sessions. Each shares its origin's grants and memory."""

import hashlib
import os
import secrets
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui_sandboxes.checkpoints.scratch_copy import Relocation
from agent_tui_sandboxes.git.host_git import GitError
from agent_tui_sandboxes.git.worktrees import Worktree, copy_dependencies, dependency_folders, is_valid_name
from agent_tui_sandboxes.workspace import Workspace

from .stores import chosen_store


def new_name() -> str:
    return secrets.token_hex(3)


def worktree_named(origin: Path, name: str) -> Worktree:
    """The worktree with this name, which need not exist yet."""
    if not is_valid_name(name):
        raise UsageError(f"{name!r} cannot name a worktree. Use up to 60 letters, digits, `-`, `_` and `.`.")
    repository = f"{origin.name}-{hashlib.sha256(bytes(origin)).hexdigest()[:6]}"
    root = (paths.worktrees_folder() / repository).resolve() / name
    if root.is_relative_to(origin):
        raise UsageError(f"Worktrees would lie inside {origin}. Set AGENT_TUI_HOME to a folder outside it.")
    return Worktree(origin, root)


def create(worktree: Worktree, say: Callable[[str], None]) -> None:
    try:
        worktree.root.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        worktree.root.parent.mkdir(mode=0o700, exist_ok=True)
        worktree.create()
    except (GitError, OSError) as error:
        raise UsageError(f"No worktree was made. {error}") from error
    try:
        _share_project_folder(worktree)
        for name in dependency_folders(worktree):
            say(f"Copying {name} into the worktree {worktree.name}.")
            if why := copy_dependencies(worktree, name):
                say(f"{name} was not copied: {why}.")
    except BaseException:
        worktree.discard()
        raise


def discard_unused(just_made: Sequence[Worktree]) -> bool:
    """Removes the new worktrees in which no session has begun. Returns whether there were any."""
    with closing(chosen_store()) as store:
        unused = [it for it in just_made if not store.sessions(store.project_at(it.root), limit=1)]
    for worktree in unused:
        worktree.discard()
    return bool(unused)


def removal_command(worktree: Worktree, force: bool = False) -> str:
    git = f"git -C {shlex.quote(str(worktree.origin))}"
    remove, delete = ("remove --force", "-D") if force else ("remove", "-d")
    folder = shlex.quote(str(worktree.root))
    return f"{git} worktree {remove} {folder} && {git} branch {delete} {worktree.branch}"


@contextmanager
def search_paths_relocated(relocation: Relocation) -> Iterator[None]:
    """Points PATH and the like into the worktree, or commands would use the original's `.venv`."""
    names = [name for name in os.environ if name.endswith("PATH") or name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    original = {name: os.environ[name] for name in names}
    os.environ.update({name: relocation.text(value) for name, value in original.items()})
    try:
        yield
    finally:
        os.environ.update(original)


def _share_project_folder(worktree: Worktree) -> None:
    """Links the worktree's state folder to its origin's. Sessions and checkpoints stay separate."""
    with closing(chosen_store()) as store:
        theirs = store.project_at(worktree.origin, Workspace(worktree.origin, worktree.origin).identity)
        own = store.project_at(worktree.root)
    link = paths.project_folder(theirs).with_name(own)
    if not os.path.lexists(link):
        link.symlink_to(theirs)
