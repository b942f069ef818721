"""Lists the files that may have changed since the last scan for secrets. Blocking."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..files.confinement import FOLDER_FLAGS
from ..files.watcher import Stale, Watcher, open_watcher
from ..workspace import PROTECTED_NAMES
from .detection import DEPENDENCY_FOLDERS

Identity = tuple[int, int, int, int]


def identity_of(path: Path) -> Identity | None:
    """Identifies one version of a file. An inode number alone is reused too often."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size


class ChangedFiles:
    """Lists changed files: all files the first time, and every time if the file system cannot be watched.

    Deleted paths are listed too, and so is each `.git` or `.agent-tui` folder. Links are not followed, and
    dependency folders are skipped.
    """

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = [str(root) for root in roots]
        self._watcher: Watcher | None = None

    @property
    def is_watching(self) -> bool:
        return self._watcher is not None and self._watcher.active

    def poll(self) -> list[str]:
        stale = self._watcher.drain() if self._watcher else None
        self._watcher = self._watcher or open_watcher(self._roots)
        found: list[str] = []
        for root, below in (dict.fromkeys(self._roots) if stale is None else stale).items():
            for names in _leaves((root,), below):
                self._collect(names, found)
        return found

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def _collect(self, top: tuple[str, ...], found: list[str]) -> None:
        try:
            is_folder = stat.S_ISDIR(os.lstat(os.path.join(*top)).st_mode)
        except OSError:
            is_folder = False
        if not is_folder:
            found.append("/".join(top))
        waiting = [top] if is_folder else []
        while waiting:
            names = waiting.pop()
            path = "/".join(names)
            if names[-1].lower() in PROTECTED_NAMES:
                found.append(path)
            for name, is_folder in () if names[-1] in DEPENDENCY_FOLDERS else self._entries(path, names):
                if is_folder:
                    waiting.append((*names, name))
                else:
                    found.append(f"{path}/{name}")

    def _entries(self, path: str, names: tuple[str, ...]) -> list[tuple[str, bool]]:
        assert self._watcher
        with suppress(OSError):
            folder = os.open(path, FOLDER_FLAGS)
            try:
                self._watcher.watch(folder, names)
                return [(it.name, it.is_dir(follow_symlinks=False)) for it in os.scandir(folder)]
            finally:
                os.close(folder)
        return []


def _leaves(names: tuple[str, ...], stale: Stale) -> Iterator[tuple[str, ...]]:
    waiting = [(names, stale)]
    while waiting:
        names, stale = waiting.pop()
        if stale is None:
            yield names
        else:
            waiting += [((*names, name), below) for name, below in stale.items()]


def files_under(top: Path, skipped: frozenset[str], depth: int = -1) -> Iterator[os.DirEntry[str]]:
    """Yields every entry under `top` that is not a folder. Links are not followed."""
    waiting = [(str(top), depth)]
    while waiting:
        folder, left = waiting.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry
            elif left != 1 and entry.name not in skipped:
                waiting.append((entry.path, left - 1))
