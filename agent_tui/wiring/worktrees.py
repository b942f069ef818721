"""Gives a session a worktree of its own, which stays the same project for grants and memory."""

import hashlib
import os
import secrets
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_tui.config import paths, trust
from agent_tui.config.loader import Config
from agent_tui.core.extension import Extension
from agent_tui.core.signals import Notice
from agent_tui.errors import UsageError
from agent_tui_sandboxes.checkpoints.scratch_copy import Relocation
from agent_tui_sandboxes.git.host_git import GitError
from agent_tui_sandboxes.git.worktrees import Worktree, copy_dependencies, dependency_folders, is_valid_name
from agent_tui_sandboxes.workspace import Workspace

from .launcher import Launcher
from .stores import chosen_store

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine
    from agent_tui_sessions.journal import Journal


class WorktreeLauncher(Launcher):
    """Opens sessions in a worktree under its origin's settings. The first one shows the `notices`."""

    def __init__(self, outside: Launcher, worktree: Worktree, notices: Sequence[str] = ()) -> None:
        super().__init__(
            outside.config,
            _workspace_in(worktree, outside.workspace),
            outside.model,
            outside.sandbox_optional,
        )
        self._outside = outside.workspace
        self._notices = list(notices)

    async def open(self, session_id: str | None = None, **overrides: Any) -> "Engine":
        engine = await super().open(session_id, **overrides)
        while self._notices:
            engine.extension(Extension).parts.bus.publish(Notice(self._notices.pop(0), "info"))
        return engine

    def trust(self) -> None:
        trust.grant(self.config.root, self.config.fingerprint)
        self.config = self._load()

    def _load(self, overrides: dict[str, Any] | None = None, journal: "Journal | None" = None) -> Config:
        """The origin's config holds also where it is not committed, and with it its deny rules."""
        return Launcher(self.config, self._outside, self.model)._load(overrides, journal)


def new_name() -> str:
    return secrets.token_hex(3)


def worktree_named(origin: Path, name: str) -> Worktree:
    """Where it is or would be."""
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
    """Removes those in which no session has begun. Whether there were any."""
    with closing(chosen_store()) as store:
        unused = [it for it in just_made if not store.sessions(store.project_at(it.root), limit=1)]
    for worktree in unused:
        worktree.discard()
    return bool(unused)


def _workspace_in(worktree: Worktree, workspace: Workspace) -> Workspace:
    """It starts in the same subfolder, if the worktree has that."""
    start = worktree.root / workspace.start.relative_to(workspace.root)
    return Workspace(worktree.root, start if start.is_dir() and start.resolve() == start else worktree.root)


def removal_command(worktree: Worktree, force: bool = False) -> str:
    git = f"git -C {shlex.quote(str(worktree.origin))}"
    remove, delete = ("remove --force", "-D") if force else ("remove", "-d")
    folder = shlex.quote(str(worktree.root))
    return f"{git} worktree {remove} {folder} && {git} branch {delete} {worktree.branch}"


@contextmanager
def search_paths_relocated(relocation: Relocation) -> Iterator[None]:
    """An active `.venv` must be the copy's, or commands would run and change the real one."""
    names = [name for name in os.environ if name.endswith("PATH") or name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    original = {name: os.environ[name] for name in names}
    os.environ.update({name: relocation.text(value) for name, value in original.items()})
    try:
        yield
    finally:
        os.environ.update(original)


def _share_project_folder(worktree: Worktree) -> None:
    """Sessions and checkpoints go by the folder that they ran in. The rest is the origin's, by a link."""
    with closing(chosen_store()) as store:
        theirs = store.project_at(worktree.origin, Workspace(worktree.origin, worktree.origin).identity)
        own = store.project_at(worktree.root)
    link = paths.project_folder(theirs).with_name(own)
    if not os.path.lexists(link):
        link.symlink_to(theirs)
