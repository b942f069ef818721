"""Scans the workspace into a checkpoint, reading only what has changed since the last scan."""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from ..files.confinement import FOLDER_FLAGS, is_protected
from ..files.watcher import Stale, Watcher, mark, open_watcher
from ..git.layout import GitLayout
from ..git.preferences import git_preferences
from ..secrets.detection import is_secret_file
from ..secrets.hidden_files import SecretFiles
from ..workspace import Workspace
from .contents import KEPT_CHANGING, UNREADABLE, ContentCache, uncovered
from .coverage import CACHES, Coverage, GitIndex, IgnoreRules, is_rebuilt, read_rules
from .databases import database_of
from .git_objects import GitObjects
from .objects import CheckpointError, ObjectStore
from .trees import (
    MAX_DEPTH,
    MAX_SHARED_BYTES,
    PROTECTED,
    REBUILT,
    SECRET,
    SPECIAL,
    Entry,
    IgnoredEntry,
    LargeEntry,
    has_content,
    is_ignored,
    kept_mode,
    prefix_of,
    root_name,
    write_tree,
)

_DATABASE_TRIES = 4
Names = tuple[str, ...]
# How far a scan looks. With inotify these are all the same.
#   all: it misses nothing, as it must before anything that can destroy any file.
#   reported: on macOS, it may miss a write to a file that is still open.
#   named: the same, and with no watcher it looks only at the paths that it is given.
Depth = Literal["all", "reported", "named"]


def roots_of(workspace: Workspace) -> dict[str, Path]:
    """The folders to cover, by the prefix that their files' paths have."""
    roots = {"": workspace.root}
    for folder in sorted(workspace.added):
        if not any(folder.is_relative_to(root) for root in roots.values()):
            roots[os.path.join(folder, "")] = folder
    return roots


@dataclass(slots=True)
class _Folder:
    path: str  # absolute, with a closing slash
    names: Names  # from the top tree down
    ignores: IgnoreRules = field(default_factory=IgnoreRules)
    entries: dict[str, Entry] = field(default_factory=dict)
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    ignored: bool = False
    rebuilt: bool = False  # by a tool, so new files in it are covered only if tracked or included
    tree: str = ""  # "" while the entries are newer than the stored tree
    gaps: list[tuple[str, Entry]] = field(default_factory=list)  # what is uncovered from here down, by path


class Scanner:
    """Keeps the workspace's tree in memory, and updates it from file-system events.

    It walks by descriptor and follows no link, so a running command cannot lead it out of the workspace. A
    path stays covered, and stays in diffs, even if a step later ignores it or marks its folder as a cache.
    """

    def __init__(
        self,
        objects: ObjectStore,
        workspace: Workspace,
        private: Sequence[Path],
        watch: bool,
        defer: bool = False,
    ) -> None:
        self.objects = objects
        self.workspace = workspace
        self.roots = roots_of(workspace)
        self.contents = ContentCache(objects, workspace.root)
        self.coverage = Coverage(self.contents.is_stored, defer)
        self.watcher = open_watcher(self.roots.values()) if watch else Watcher()
        self._secrets = SecretFiles(workspace, opens=lambda _: False, denied=lambda _: False)
        self._skipped = {str(path.resolve()) for path in (objects.folder, workspace.root, *private)}
        self._top = _Folder("", ())
        self._complete = False  # the last scan ran to its end
        self._included: set[Names] = set()  # covered without delay, wherever they lie
        self._shown: set[Names] = set()  # not counted as ignored
        self._writing: set[Names] = set()
        self._rechecked: set[str] = set()
        self._indexes: dict[Names, GitIndex] = {}
        self._linked: set[Names] = set()  # hard-linked files: a write through another link raises no event
        self._unwatched: set[Names] = set()  # rebuilt folders, whose stamps are read again in each scan

    @property
    def gaps(self) -> list[tuple[str, Entry]]:
        """The absolute paths that the last scan left out, except for build and dependency folders."""
        return self._top.gaps

    @property
    def unread_indexes(self) -> list[str]:
        return [f"{index.top}.git" for index in self._indexes.values() if index.unreadable]

    def scan(
        self,
        include: Iterable[str] = (),
        shown: Iterable[str] = (),
        writing: Iterable[str] = (),
        depth: Depth = "all",
    ) -> str:
        """Scans the workspace into a checkpoint, and returns its id.

        Paths in any argument are covered, even in a build or dependency folder. Those in `shown` also stop
        counting as ignored. Those in `writing` are being written by a file tool: the log has their content
        anyway, so they are stored even if they are secret.
        """
        first = not (self._complete and self.objects.has(self._top.tree))
        if first:
            self._start_again()  # a failed scan's objects may have been collected, or the store removed
        stale = self._stale(depth)
        self._writing = self._marked(writing, stale)
        self._shown |= self._marked(shown, stale) | self._writing
        self._included |= self._marked(include, stale) | self._shown
        self._complete = False
        linked = len(self._linked)
        if not first:
            self._scan_roots(stale)
        elif not self._scan_with_git():
            self._start_again()
            self._scan_roots(None)
        if not first and len(self._linked) > linked:
            self._scan_roots(None)  # to find the new link's other names
        self._complete = True
        self.coverage.end_scan()
        if first:
            self.contents.save() if self.coverage.deferred else self.contents.settle()
        return self._top.tree

    def recheck(self, paths: Iterable[str]) -> None:
        """Makes the next scan look at these paths, whatever the watcher reports."""
        self._rechecked.update(paths)

    def close(self) -> None:
        self.watcher.close()
        self._secrets.close()

    def _start_again(self) -> None:
        if self._top.entries or self._top.folders:
            self.coverage = Coverage(self.contents.is_stored, defer=False)
        self._top = _Folder("", ())
        self.contents.load()

    def _scan_with_git(self) -> bool:
        """Scans everything, taking clean files from git. Returns False if git could not deliver them."""
        git = self.contents.git = GitObjects(self.objects, self.workspace, self.contents.is_empty)
        try:
            self._scan_roots(None)
            return git.keep()
        finally:
            self.contents.git = None
            git.close()

    def _marked(self, paths: Iterable[str], stale: Stale) -> set[Names]:
        """Marks the paths in `stale`, to be scanned again. Returns them and their parent folders."""
        found: set[Names] = set()
        for path in paths:
            prefix = prefix_of(path, self.roots)
            names = (root_name(prefix or ""), *path.removeprefix(prefix or "").split("/"))
            if prefix is not None and "\0" not in path and not {"", ".", ".."} & set(names):
                found.update(names[:end] for end in range(2, len(names) + 1))
                mark(stale, names)
        return found

    def _stale(self, depth: Depth) -> Stale:
        stale = {} if depth == "named" and not self.watcher.active else self.watcher.drain()
        if depth == "all" and stale is not None and self.watcher.misses_open_files:
            unstored = [path for path, entry in self.gaps if entry.why in (SECRET, KEPT_CHANGING)]
            inside = os.path.join(self.workspace.root, "")
            self.recheck(path.removeprefix(inside) for path in self.contents.changed_paths() + unstored)
        self._marked(self._rechecked, stale)
        self._rechecked.clear()
        for names in self._linked | self._unwatched:
            mark(stale, names)
        for names, index in self._indexes.items():
            if index.has_changed():
                mark(stale, names)
        return stale

    def _scan_roots(self, stale: Stale) -> None:
        for prefix, root in self.roots.items():
            name = root_name(prefix)
            if stale is not None and name not in stale and name in self._top.entries:
                continue
            folder = self._top.folders.setdefault(name, _Folder(os.path.join(root, ""), (name,)))
            try:
                descriptor = os.open(root, FOLDER_FLAGS)
            except OSError as error:
                if not prefix:
                    raise CheckpointError(
                        f"The workspace {root} cannot be read: {error.strerror}."
                    ) from error
                self._set(self._top, name, None)
                continue
            self._scan(folder, descriptor, IgnoreRules(), stale.get(name) if stale and folder.tree else None)
            self._set(self._top, name, Entry("folder", folder.tree, 0o755))
        self._store(self._top)

    def _scan(self, folder: _Folder, descriptor: int, inherited: IgnoreRules, stale: Stale) -> None:
        """Brings the folder up to date, and closes its descriptor."""
        try:
            if stale is None or ".gitignore" in stale or ".git" in stale:
                self.watcher.watch(descriptor, folder.names)
                present = os.listdir(descriptor)
                folder.ignores = self._ignores(folder, descriptor, inherited, present)
                if len(folder.names) == 1:  # ignored names first, so that it is soon known what is deferred
                    present.sort(key=lambda name: not folder.ignores.matches(folder.path + name, True))
                stale = dict.fromkeys(present)
                for name in folder.entries.keys() - stale.keys():
                    self._set(folder, name, None)
            self._scan_names(folder, descriptor, stale)
            for name in stale:
                if "-" in name and has_content(folder.entries.get(database := database_of(name) or "")):
                    self._scan_database(folder, descriptor, database, name)
        finally:
            os.close(descriptor)
        self._store(folder)

    def _scan_names(self, folder: _Folder, descriptor: int, stale: Mapping[str, Stale]) -> None:
        """A full scan spends most of its time here, so ordinary files take the shortest way."""
        entries, contents = folder.entries, self.contents
        for name, below in stale.items():
            try:
                found = os.lstat(name, dir_fd=descriptor)
            except OSError as error:
                self._set(folder, name, uncovered(UNREADABLE) if isinstance(error, PermissionError) else None)
                continue
            if stat.S_ISREG(found.st_mode) and found.st_nlink == 1:
                if (known := entries.get(name)) is None:
                    if self._add_stored_file(folder, name, found):
                        continue
                elif not known.local and contents.unchanged(folder.path + name, found) == known:
                    continue
            contents.check_stopped()
            self._set(folder, name, self._scan_entry(folder, descriptor, name, found, below))

    def _add_stored_file(self, folder: _Folder, name: str, found: os.stat_result) -> bool:
        """Adds a new file if it is an ordinary one that need not be read. Returns whether it did."""
        path = folder.path + name
        if found.st_size > MAX_SHARED_BYTES or is_protected(name) or path in self._skipped:
            return False
        if self._is_ignored(folder, name, is_folder=False) or not self.coverage.has_room:
            return False
        if entry := self.contents.stored(path, found):
            self.coverage.admit_ordinary(found)
            folder.entries[name], folder.tree = entry, ""
        return entry is not None

    def _scan_database(self, folder: _Folder, descriptor: int, database: str, journal: str) -> None:
        """Stores a SQLite database with its journal, retrying if the database changes between the two."""
        for _ in range(_DATABASE_TRIES):
            known = folder.entries.get(database)
            self._scan_names(folder, descriptor, {journal: {}, database: {}})
            if folder.entries.get(database) == known:
                return
        self._set(folder, database, uncovered(KEPT_CHANGING))

    def _ignores(
        self, folder: _Folder, descriptor: int, ignores: IgnoreRules, present: list[str]
    ) -> IgnoreRules:
        layout = GitLayout.at(Path(folder.path)) if ".git" in present else None
        if layout and (not ignores.everything or ignores.tracks(folder.path[:-1])):
            index = self._indexes.setdefault(folder.names, GitIndex(self.workspace, layout))
            if self.contents.git:
                self.contents.git.add(layout)
            ignores = IgnoreRules.of_repository(index, self._ignored_everywhere)
        if ".gitignore" in present:
            ignores = ignores.with_file(folder.path, read_rules(".gitignore", descriptor))
        return ignores

    @cached_property
    def _ignored_everywhere(self) -> bytes:
        return os.fsencode(git_preferences(self.workspace).ignored)

    def _scan_entry(
        self, folder: _Folder, descriptor: int, name: str, found: os.stat_result, stale: Stale
    ) -> Entry | None:
        known = folder.entries.get(name)
        is_new = known is None or known.kind == "uncovered"
        if is_new and (is_protected(name) or folder.path + name in self._skipped):
            return uncovered(PROTECTED)
        ignored = (is_new or is_ignored(known)) and self._is_ignored(
            folder, name, stat.S_ISDIR(found.st_mode)
        )
        if is_new and (why := self._refusal(folder, name, found, ignored)):
            return uncovered(why, found)
        if stat.S_ISDIR(found.st_mode):
            entry = self._descend(folder, descriptor, name, found, stale, ignored)
        elif stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
            entry = self._file(folder, descriptor, name, found, ignored)
        else:
            entry = uncovered(SPECIAL)
        if entry and ignored:
            return IgnoredEntry(*entry)
        return LargeEntry(*entry) if entry and found.st_size > MAX_SHARED_BYTES else entry

    def _is_ignored(self, folder: _Folder, name: str, is_folder: bool) -> bool:
        path = folder.path + name
        if not folder.ignores.matches(path, is_folder):
            return False
        return (*folder.names, name) not in self._shown and not folder.ignores.tracks(path)

    def _refusal(self, folder: _Folder, name: str, found: os.stat_result, ignored: bool) -> str:
        """Charges a new path to its budget. Returns why it is left out, or "" if it is covered."""
        path, names = folder.path + name, (*folder.names, name)
        if names in self._included:
            return ""
        is_folder = stat.S_ISDIR(found.st_mode)
        if ignored and (folder.rebuilt or (is_folder and is_rebuilt(path))):
            if is_folder and name not in CACHES:
                self._unwatched.add(names)
            return REBUILT
        if ignored or found.st_size > MAX_SHARED_BYTES:
            return self.coverage.admit_extra(
                path, found, known.why if (known := folder.entries.get(name)) else ""
            )
        return self.coverage.admit_ordinary(found)

    def _file(
        self, folder: _Folder, descriptor: int, name: str, found: os.stat_result, ignored: bool
    ) -> Entry | None:
        path, names = folder.path + name, (*folder.names, name)
        if found.st_nlink > 1:
            self._linked.add(names)
        if entry := self.contents.unchanged(path, found):
            return entry
        optional = ignored or found.st_size > MAX_SHARED_BYTES
        is_secret = partial(self._is_secret, folder, name)
        return self.contents.entry(descriptor, name, path, found, is_secret, optional)

    def _is_secret(self, folder: _Folder, name: str) -> bool:
        path = folder.path + name
        shown = path.removeprefix(f"{self.workspace.root}/")
        if (*folder.names, name) in self._writing:
            return False
        if not is_secret_file(shown, Path(path)):
            return False
        # Being tracked is not enough, since a command can create a repository that tracks the file.
        return not folder.ignores.tracks(path) or self._secrets.is_hidden(Path(path))

    def _descend(
        self, parent: _Folder, above: int, name: str, found: os.stat_result, stale: Stale, ignored: bool
    ) -> Entry | None:
        path, names = parent.path + name, (*parent.names, name)
        self._unwatched.discard(names)
        if len(parent.names) >= MAX_DEPTH:
            return uncovered(f"more than {MAX_DEPTH} folders deep")
        try:
            descriptor = os.open(name, FOLDER_FLAGS, dir_fd=above)
        except FileNotFoundError:
            return None
        except OSError:
            return uncovered(UNREADABLE)
        ignores = parent.ignores
        if is_excluded := ignores.matches(path, is_folder=True):
            ignores = IgnoreRules(index=ignores.index, everything=True)
        if name not in parent.folders:
            parent.folders[name] = _Folder(f"{path}/", names)
            stale = None
        folder = parent.folders[name]
        folder.rebuilt = is_excluded and (parent.rebuilt or is_rebuilt(path))
        if folder.ignored != ignored:
            folder.ignored, folder.tree = ignored, ""
        self._scan(folder, descriptor, ignores, stale)
        return Entry("folder", folder.tree, kept_mode("folder", found.st_mode))

    def _set(self, folder: _Folder, name: str, entry: Entry | None) -> None:
        known = folder.entries.get(name)
        if known == entry and type(known) is type(entry):
            return
        folder.tree = ""
        if entry is None:
            folder.entries.pop(name, None)
        else:
            folder.entries[name] = entry
        if entry is None or entry.kind != "folder":
            folder.folders.pop(name, None)

    def _store(self, folder: _Folder) -> None:
        if folder.tree:
            return
        folder.tree = write_tree(self.contents.git or self.objects, folder.entries, is_local=folder.ignored)
        folder.gaps = [gap for child in folder.folders.values() for gap in child.gaps]
        folder.gaps += [
            (folder.path + name, entry)
            for name, entry in folder.entries.items()
            if entry.why not in ("", REBUILT)
        ]
