"""Decides which files a checkpoint covers: git's ignore rules, build folders, and size budgets."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..files.patterns import Ignores, is_ignored, parse_ignore_file
from ..git.host_git import GitError, open_git
from ..git.layout import GitLayout
from ..workspace import Workspace
from . import contents
from .trees import PENDING

# Rebuilt by tools and never worth a line in a report.
CACHES = ("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
DEPENDENCIES = ("node_modules", ".venv", ".tox")
_ALWAYS_IGNORED = frozenset(CACHES + DEPENDENCIES)
_MAX_RULES_BYTES = 1 << 20
_RULE = re.compile(rb"^[^#\n]", re.MULTILINE)  # most repositories' `info/exclude` has only comments
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"  # the Cache Directory Tagging Specification
_JAVASCRIPT = (".next", ".nuxt", ".svelte-kit", ".angular", ".turbo", ".parcel-cache", ".docusaurus")
_GRADLE = ("../build.gradle", "../build.gradle.kts", "../settings.gradle", "../settings.gradle.kts")
# Files that mark a folder of any name as rebuilt, relative to that folder.
_MARKERS = ("pyvenv.cfg", "conda-meta/history", "CMakeCache.txt", "meson-info/meson-info.json")
# The same, for folders with these names.
_MARKERS_BY_NAME = {
    **dict.fromkeys(_JAVASCRIPT, ("../package.json",)),
    "target": (".rustc_info.json", "maven-status", "maven-archiver", "streams/$global"),
    "build": ("tmp/compileJava", "intermediates/merged_manifest", "kotlin/compileKotlin", "flutter_assets"),
    ".gradle": _GRADLE,
    ".dart_tool": ("../pubspec.yaml",),
    ".build": ("../Package.swift",),
    "Pods": ("Manifest.lock",),
    "_build": ("../mix.exs", "../dune-project"),
    "deps": ("../mix.lock",),
    "obj": ("project.assets.json",),
    "vendor": ("composer/installed.json", "modules.txt"),
    "providers": ("../../.terraform.lock.hcl",),
    ".stack-work": ("../stack.yaml",),
    "dist-newstyle": ("cache/plan.json",),
    ".zig-cache": ("../build.zig",),
    ".nox": ("../noxfile.py",),
    "htmlcov": ("status.json",),
}


def read_rules(path: str | Path, folder: int | None = None) -> bytes:
    """Reads an ignore file. Gives b"" unless it is a regular file: the agent may have put a FIFO there."""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path, dir_fd=folder).st_mode):
            with open(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                return file.read(_MAX_RULES_BYTES)
    return b""


class GitIndex:
    """The paths that a repository tracks. The index is read only when first needed."""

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
    """The ignore rules that apply in one folder. Paths are absolute."""

    files: Ignores = ()
    index: GitIndex | None = None
    everything: bool = False  # the folder itself is ignored

    @classmethod
    def of_repository(cls, index: GitIndex, everywhere: bytes) -> "IgnoreRules":
        """The rules at a repository's top. `everywhere` is the user's global ignore file."""
        excluded = read_rules(index.layout.common_dir / "info" / "exclude")
        return cls(index=index).with_file(index.top, everywhere).with_file(index.top, excluded)

    def with_file(self, folder: str, rules: bytes) -> "IgnoreRules":
        if self.everything or not _RULE.search(rules):
            return self
        return IgnoreRules((*self.files, (len(folder), parse_ignore_file(rules))), self.index)

    def matches(self, path: str, is_folder: bool) -> bool:
        if self.everything or (is_folder and path.rpartition("/")[2] in _ALWAYS_IGNORED):
            return True
        return is_ignored(self.files, path, is_folder)

    def tracks(self, path: str) -> bool:
        return self.index is not None and self.index.tracks(path)


def is_rebuilt(folder: str) -> bool:
    """Whether a tool rebuilds this folder, so that checkpoints leave it out.

    A name such as `build` or `target` is not enough, since people use those too: a marker file must be there.
    """
    name = os.path.basename(folder)
    if name in _ALWAYS_IGNORED or read_rules(f"{folder}/CACHEDIR.TAG").startswith(_CACHE_TAG):
        return True
    markers = (*_MARKERS, *_MARKERS_BY_NAME.get(name, ()))
    is_marked = any(os.path.lexists(f"{folder}/{marker}") for marker in markers)
    # `cmake .` and `python -m venv .` leave marker files among the sources.
    return is_marked and not any(os.path.lexists(f"{folder}/{it}") for it in (".git", "CMakeLists.txt"))


class Amount(NamedTuple):
    """A number of files and their total size."""

    files: int  # folders count too
    size: int  # in bytes


class Budget:
    """An allowance of files and bytes. `cost` gives the bytes that a file counts for."""

    def __init__(self, total: Amount, cost: Callable[[os.stat_result], int]) -> None:
        self._left = total
        self._cost = cost

    def take(self, path: str, found: os.stat_result, at_most: Amount | None = None) -> bool:
        """Deducts a file or a whole folder, if all of it fits. Returns whether it did."""
        limit = Amount(*map(min, self._left, at_most or self._left))
        files = size = 0
        for item in _everything(path, found):
            files += 1
            size += self._cost(item) if stat.S_ISREG(item.st_mode) else 0
            if files > limit.files or size > limit.size:
                return False
        self._left = Amount(self._left.files - files, self._left.size - size)
        return True


def _everything(path: str, found: os.stat_result) -> Iterator[os.stat_result]:
    yield found
    waiting = [path] if stat.S_ISDIR(found.st_mode) else []
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    yield entry.stat(follow_symlinks=False)
                if (
                    entry.is_dir(follow_symlinks=False)
                    and entry.name != ".git"
                    and not is_rebuilt(entry.path)
                ):
                    waiting.append(entry.path)


# The limit for ordinary files, in case of a start in a huge folder such as the home folder.
ORDINARY = Amount(250_000, 4 << 30)
# For ignored files and those over 50 MB, together.
EXTRA = Amount(50_000, 4 << 30)
# How much of those the first checkpoint waits for.
AT_ONCE = Amount(500, 8 << 20)
# If a folder is too large but has few entries, the small ones are saved, such as a database beside a data
# set.
_SMALL = Amount(1_000, 64 << 20)
_FEW_ENTRIES = 50


def _past(limit: Amount, what: str) -> str:
    return f"past the limit of {limit.files:,} {what} or {limit.size >> 30} GB"


class Coverage:
    """Decides which paths fit within a checkpoint's limits on the number and size of files.

    Each `admit_` method returns why a path is left out, or "" to cover it. `is_stored`: whether a file's
    content is in the store already. `defer`: leave most ignored and large files for a background scan.
    """

    def __init__(self, is_stored: Callable[[os.stat_result], bool], defer: bool) -> None:
        self.deferred: set[str] = set()
        self._files_left, self._bytes_left = ORDINARY
        self._extra = Budget(EXTRA, _bytes_of)
        self._at_once = Budget(AT_ONCE, lambda found: 0 if is_stored(found) else _bytes_of(found))
        self._defers = defer
        self._counted: str | None = None  # the folder being scanned, if it was counted in whole
        self._oversized: set[str] = set()  # folders of which only the small entries are saved

    def end_scan(self) -> None:
        """Ends a scan. Only the first may defer files, so that what a step writes is saved with that step."""
        self._defers = False
        self._counted = None

    @property
    def has_room(self) -> bool:
        """For another ordinary file."""
        return self._files_left > 0 and self._bytes_left > 0

    def admit_ordinary(self, found: os.stat_result) -> str:
        if not self.has_room:
            return _past(ORDINARY, "files")
        self._files_left -= 1
        self._bytes_left -= found.st_size
        return ""

    def admit_extra(self, path: str, found: os.stat_result, was: str = "") -> str:
        """Charges an ignored or large path to its budget. Returns why it is left out, or "" to cover it.

        `was` is an earlier scan's reason, reused to avoid measuring again.
        """
        refusal = _past(EXTRA, "ignored or large files")
        if self._counted and path.startswith(self._counted):
            return ""
        if was == PENDING or (was == refusal and stat.S_ISDIR(found.st_mode)):
            return was
        if self._may_defer(path) and not self._at_once.take(path, found):
            self.deferred.add(path)
            return PENDING
        is_in_oversized = os.path.dirname(path) in self._oversized
        if self._extra.take(path, found, _SMALL if is_in_oversized else None):
            self._counted = f"{path}/"
        elif is_in_oversized or not _has_few_entries(path, found):
            return refusal
        else:
            self._oversized.add(path)
        return ""

    def _may_defer(self, path: str) -> bool:
        """Whether the path may be left for the background scan.

        True in the first scan, and for the rest of a deferred folder that a file tool has written in.
        """
        return self._defers or bool(
            self.deferred and not self.deferred.isdisjoint(map(str, Path(path).parents))
        )


def _bytes_of(found: os.stat_result) -> int:
    return found.st_size if found.st_size <= contents.MAX_FILE_BYTES else 0  # else it is never read


def _has_few_entries(path: str, found: os.stat_result) -> bool:
    with suppress(OSError):
        return stat.S_ISDIR(found.st_mode) and len(os.listdir(path)) <= _FEW_ENTRIES
    return False
