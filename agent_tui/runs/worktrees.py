"""Creates, locks and removes the worktrees and clones of runs. Blocking.

A worktree has a detached HEAD, so nothing in it can move a branch. It is removed when the run ends. While the
run waits it is "parked": kept on disk, since no checkpoint has its installed packages.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent_tui.config import paths
from agent_tui_sandboxes.backends.isolation.dependencies import volumes_of
from agent_tui_sandboxes.checkpoints.contents import cache_file
from agent_tui_sandboxes.checkpoints.objects import ObjectStore
from agent_tui_sandboxes.git import clones, results
from agent_tui_sandboxes.git.worktrees import Worktree, copy_dependencies, dependency_folders, remove_folder
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.locks import try_lock
from agent_tui_sessions.store import Store

from .records import ACTIVE, RunSpec

CLONE_SECONDS = 7 * 86_400
# The suffix of a folder's lock file. It contains a clone's source, or the attempt that parked a worktree.
_LOCK = ".lock"


def _folder(name: str) -> Path:
    folder = paths.worktrees_folder() / name
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def find_origin(spec: RunSpec, pinned: str | None) -> tuple[Path, str]:
    """The repository to make the worktree of, and the commit that the run starts from.

    An owner gets a clone of their own: a sandbox can read all of its repository, other runs' work included.
    """
    revision = pinned or spec.base or "HEAD"
    if not clones.is_url(spec.repository):
        revision = results.resolve(Path(spec.repository), revision)
        if not spec.owner:
            return Path(spec.repository), revision
    key = hashlib.sha256(os.fsencode(f"{spec.owner}\0{spec.repository}")).hexdigest()[:12]
    name = re.sub(r"[^\w-]", "_", spec.repository.rstrip("/").rpartition("/")[2])[:40]
    clone = _folder("clones") / f"{name}-{key}"
    while (lock := _claim(clone, tries=20)) is None:
        pass  # another run is fetching
    try:
        os.pwrite(lock, os.fsencode(spec.repository), 0)
        return clone, clones.fetch(clone, spec.repository, revision)
    finally:
        os.close(lock)


class LockedWorktree:
    """A run's worktree folder, locked until `park` or `remove`."""

    def __init__(self, run_id: str, attempt: int, origin: Path) -> None:
        """Locks the run's folder: the same path each time, unless a stalled local host still holds it."""
        self._attempt = attempt
        root = _folder("runs") / run_id
        while (lock := _claim(root, tries=10)) is None:
            root = root.with_name(f"{root.name}-{attempt}")
        self._lock = lock
        self.worktree = Worktree(origin, root)

    @property
    def is_parked(self) -> bool:
        """Whether the previous attempt parked it, so that its files are up to date."""
        root = self.worktree.root
        return _parked_by(root) == self._attempt - 1 and Worktree.at(root) == self.worktree

    def occupy(self) -> None:
        os.ftruncate(self._lock, 0)

    def create(self, commit: str, repository: str) -> list[str]:
        """Checks out the commit. Returns a note for each dependency folder that could not be copied."""
        remove_folder(self.worktree.root)
        self.worktree.create_detached(commit)
        if clones.is_url(repository):
            return []
        of_checkout = Worktree(Path(repository), self.worktree.root)
        failures = {name: copy_dependencies(of_checkout, name) for name in dependency_folders(of_checkout)}
        return [f"{name} was not copied: {why}." for name, why in failures.items() if why]

    def workspace(self, start: str) -> Workspace:
        root = self.worktree.root
        folder = root / start
        return Workspace(root, folder if folder.is_dir() and folder.resolve() == folder else root)

    def park(self) -> None:
        os.pwrite(self._lock, str(self._attempt).encode(), 0)
        os.close(self._lock)

    def remove(self) -> None:
        try:
            _remove(self.worktree.root)
        finally:
            os.close(self._lock)


def remove_stray_worktrees(store: Store) -> int:
    """Removes worktrees of killed hosts, and parked ones whose run ended or moved. Returns how many."""
    removed = 0
    for root in _unheld("runs"):
        if not _is_awaited(store, root):
            _remove(root)
            removed += 1
    return removed


def remove_unused_clones(idle_seconds: float = CLONE_SECONDS) -> int:
    """Removes the clones that are idle, or whose repository has gone. Returns how many."""
    removed = 0
    for clone in _unheld("clones"):
        source = os.fsdecode(_lock_path(clone).read_bytes())
        is_idle = time.time() - _lock_path(clone).stat().st_mtime > idle_seconds
        is_orphan = not (clones.is_url(source) or os.path.exists(source))
        if (is_idle or is_orphan) and not any(clone.glob(".git/worktrees/*")):
            _remove(clone)
            removed += 1
    return removed


def _is_awaited(store: Store, root: Path) -> bool:
    attempt = _parked_by(root)
    rows = store.query("SELECT status, attempts, host FROM runs WHERE id = ?", root.name)
    if attempt is None or not rows or rows[0]["status"] not in ACTIVE:
        return False
    # A host may have claimed the run a moment ago, and be on its way here.
    return bool(rows[0]["attempts"] - attempt <= bool(rows[0]["host"]))


def _unheld(kind: str) -> Iterator[Path]:
    """Yields each folder that is not locked, and locks it while the caller handles it."""
    for path in (paths.worktrees_folder() / kind).glob(f"*{_LOCK}"):
        root = path.with_suffix("")
        if (lock := _claim(root, tries=1)) is not None:
            try:
                yield root
            finally:
                os.close(lock)


def _lock_path(root: Path) -> Path:
    return root.with_name(root.name + _LOCK)


def _claim(root: Path, tries: int) -> int | None:
    """Locks the folder, or returns None. Clean-up holds each lock briefly, so one try may not be enough."""
    for attempt in range(tries):
        time.sleep(0.05 if attempt else 0)
        lock = try_lock(_lock_path(root))
        if lock is not None and os.fstat(lock).st_nlink:
            return lock
        if lock is not None:
            os.close(lock)  # its holder removed it just now
    return None


def _parked_by(root: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int(_lock_path(root).read_text())
    return None


def _remove(root: Path) -> None:
    """Removes a worktree, with the volumes and caches that belong to its path."""
    for state_folder in paths.data_folder().glob("projects/*"):
        for volumes in volumes_of(root, state_folder):
            remove_folder(volumes)
    for checkpoints in paths.data_folder().glob("checkpoints/*"):
        cache_file(ObjectStore(checkpoints), root).unlink(missing_ok=True)
    remove_folder(root)
    _lock_path(root).unlink(missing_ok=True)
