"""Where a run's files are while a host has it. All of it blocks.

A worktree is on no branch, so nothing that happens in it can move one. It is removed when the run ends,
and kept while the run waits, since it holds ignored files, such as installed packages, that no checkpoint has.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from agent_tui.wiring.worktrees import worktrees_folder
from agent_tui_sandboxes.repository import clones, results
from agent_tui_sandboxes.repository.furnishing import copy_dependencies, dependency_folders
from agent_tui_sandboxes.repository.worktrees import Worktree, remove_folder
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.locks import locked, try_lock

from .records import RunSpec

_LOCK = ".lock"  # held by the host that uses the worktree; once parked, it has the attempt's number


def _folder(name: str) -> Path:
    folder = worktrees_folder() / name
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
    with locked(clone.with_name(clone.name + _LOCK)):
        return clone, clones.fetch(clone, spec.repository, revision)


class Site:
    def __init__(self, run_id: str, attempt: int, origin: Path) -> None:
        """It has the same path each time, unless a stalled host on this machine still holds that."""
        self._attempt = attempt
        root = _folder("runs") / run_id
        while (lock := _claim(root)) is None:
            root = root.with_name(f"{root.name}-{attempt}")
        self._lock = lock
        self.worktree = Worktree(origin, root)

    @property
    def is_as_left(self) -> bool:
        """Whether the attempt before this one parked it."""
        root = self.worktree.root
        return _parked_by(root) == self._attempt - 1 and Worktree.at(root) == self.worktree

    def occupy(self) -> None:
        os.ftruncate(self._lock, 0)

    def create(self, commit: str, repository: str) -> list[str]:
        """Says which of the checkout's dependency folders it has to do without."""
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
        _remove(self.worktree.root, self._lock)


def sweep(still_wanted: Callable[[str, int], bool]) -> int:
    """Removes the worktrees that no host holds, unless parked for a run that may come back to them."""
    removed = 0
    for root, lock in _unheld():
        attempt = _parked_by(root)
        try:
            is_kept = attempt is not None and still_wanted(root.name, attempt)
        except BaseException:
            os.close(lock)
            raise
        if is_kept:
            os.close(lock)
        else:
            _remove(root, lock)
            removed += 1
    return removed


def _unheld() -> Iterator[tuple[Path, int]]:
    for path in (worktrees_folder() / "runs").glob(f"*{_LOCK}"):
        root = path.with_suffix("")
        if (lock := _claim(root)) is not None:
            yield root, lock


def _lock_path(root: Path) -> Path:
    return root.with_name(root.name + _LOCK)


def _claim(root: Path) -> int | None:
    while (lock := try_lock(_lock_path(root))) is not None:
        if os.fstat(lock).st_nlink:
            return lock
        os.close(lock)  # its holder removed it just now
    return None


def _parked_by(root: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int(_lock_path(root).read_text())
    return None


def _remove(root: Path, lock: int) -> None:
    try:
        remove_folder(root)
        _lock_path(root).unlink(missing_ok=True)
    finally:
        os.close(lock)
