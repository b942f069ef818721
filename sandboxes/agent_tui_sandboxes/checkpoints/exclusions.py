"""Which names count as ignored: those that git ignores and does not track."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..files.ignores import Ignores, is_ignored, parse_ignore_file
from ..git.host_git import GitError, open_git
from ..git.layout import GitLayout
from ..workspace import Workspace

# Rebuilt by tools and never worth a line in a report.
CACHES = ("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
DEPENDENCIES = ("node_modules", ".venv", ".tox")
_MAX_RULES_BYTES = 1 << 20


def read_rules(path: str | Path, folder: int | None = None) -> bytes:
    """A regular file's content, and nothing for anything else: the agent may have put a FIFO there."""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path, dir_fd=folder).st_mode):
            with open(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                return file.read(_MAX_RULES_BYTES)
    return b""


class GitIndex:
    """The paths that a repository tracks, read only once some name is ignored."""

    def __init__(self, workspace: Workspace, layout: GitLayout) -> None:
        self.workspace = workspace
        self.layout = layout
        self.top = os.path.join(layout.root, "")
        self.unreadable = False
        self._stamp: tuple[int, int, int] | None = None
        self._paths: set[str] | None = None

    def tracks(self, path: str) -> bool:
        """Whether the file, or anything in the folder, is tracked."""
        if self._paths is None:
            self._paths = self._read()
        return path.removeprefix(self.top) in self._paths

    def has_changed(self) -> bool:
        if self._paths is None or self._stamp == self._current_stamp():
            return False
        known, self._paths = self._paths, self._read()
        return known != self._paths

    def _current_stamp(self) -> tuple[int, int, int] | None:
        with suppress(OSError, ValueError):
            found = os.lstat(self.layout.git_dir / "index")
            if stat.S_ISREG(found.st_mode):
                return found.st_ino, found.st_size, found.st_mtime_ns
        return None

    def _read(self) -> set[str]:
        self._stamp = self._current_stamp()
        paths: set[str] = set()
        for path in self._listed() if self._stamp else ():
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
        return paths

    def _listed(self) -> list[str]:
        self.unreadable = False
        try:
            with open_git(self.workspace, self.layout, seconds=10) as git:
                return git.items("ls-files", "-z")
        except (GitError, OSError):
            self.unreadable = True
            return []


@dataclass(frozen=True)
class IgnoreRules:
    """The rules in force in one folder. Paths are absolute."""

    files: Ignores = ()
    index: GitIndex | None = None
    everything: bool = False  # the folder itself is ignored

    @classmethod
    def of_repository(cls, index: GitIndex, everywhere: bytes) -> "IgnoreRules":
        """`everywhere`: the user's global ignore file."""
        excluded = read_rules(index.layout.common_dir / "info" / "exclude")
        return cls(index=index).with_file(index.top, everywhere).with_file(index.top, excluded)

    def with_file(self, folder: str, rules: bytes) -> "IgnoreRules":
        if self.everything or not rules:
            return self
        return IgnoreRules((*self.files, (len(folder), parse_ignore_file(rules))), self.index)

    def matches(self, path: str, is_folder: bool) -> bool:
        if self.everything or (is_folder and os.path.basename(path) in CACHES + DEPENDENCIES):
            return True
        return is_ignored(self.files, path, is_folder)

    def tracks(self, path: str) -> bool:
        return self.index is not None and self.index.tracks(path)
