"""Keeps a picture of the workspace in memory, and stores the parts of it that have changed."""

import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..confinement import is_protected
from ..repository.layout import Layout
from ..workspace import Workspace
from .contents import MAX_FILE_BYTES, Contents, uncovered
from .exclusions import CACHES, Exclusions, Index, read_rules
from .objects import CheckpointError, Objects
from .trees import IGNORED, MAX_DEPTH, PROTECTED, Entry, kept_mode, prefix_of, root_name, write_tree
from .watching import Stale, Watcher, mark

# Bounds for a start in a folder that is no project, such as the home folder.
MAX_FILES = 250_000
MAX_BYTES = 4 << 30
FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
Names = tuple[str, ...]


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
    ignores: Exclusions = field(default_factory=Exclusions)
    entries: dict[str, Entry] = field(default_factory=dict)
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    tree: str = ""  # "" while the entries are newer than the stored tree
    gaps: list[tuple[str, str]] = field(default_factory=list)  # (path, why), from here down


class Scanner:
    """Walks by descriptor and follows no link, so a running command cannot lead it out of the workspace.

    What it has once covered stays covered: a step that both ignores a file and changes it is undone whole.
    """

    def __init__(self, objects: Objects, workspace: Workspace, private: Sequence[Path], watch: bool) -> None:
        self.objects = objects
        self.workspace = workspace
        self.roots = roots_of(workspace)
        self.contents = Contents(objects, workspace.root)
        self.watcher = Watcher(watch)
        self.stopped = False
        self._skipped = {str(path.resolve()) for path in (objects.folder, workspace.root, *private)}
        self._top = _Folder("", ())
        self._complete = False  # the last scan ran to its end
        self._included: set[Names] = set()
        self._indexes: dict[Names, Index] = {}
        self._linked: set[Names] = set()  # a write through another hard link raises no event here
        self._unwatched: set[Names] = set()  # ignored folders, whose stamps we keep fresh
        self._files = self._bytes = 0

    def scan(self, include: Iterable[str]) -> tuple[str, list[tuple[str, str]]]:
        """The checkpoint's id, and the absolute paths that it should have covered but cannot, with why."""
        first = not (self._complete and self.objects.has(self._top.tree))
        if first:
            # Nothing holds on to what a failed scan had stored, and the store may have been removed.
            self._top = _Folder("", ())
            self.contents.load()
        stale = self._stale(include)
        self._complete = False
        linked = len(self._linked)
        self._scan_roots(None if first else stale)
        if not first and len(self._linked) > linked:
            self._scan_roots(None)  # to find the new link's other names
        self._complete = True
        if first:
            self.contents.settle()
        unread = [index for index in self._indexes.values() if index.unreadable]
        why = "git cannot read this index, so tracked files that are also ignored are left out"
        return self._top.tree, self._top.gaps + [(f"{index.top}.git", why) for index in unread]

    def _stale(self, include: Iterable[str]) -> Stale:
        stale = self.watcher.drain()
        for path in include:
            prefix = prefix_of(path, self.roots)
            names = (root_name(prefix or ""), *path.removeprefix(prefix or "").split("/"))
            if prefix is not None and "\0" not in path and not {"", ".", ".."} & set(names):
                self._included.update(names[:end] for end in range(2, len(names) + 1))
                mark(stale, names)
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
            self._scan(folder, descriptor, Exclusions(), stale.get(name) if stale and folder.tree else None)
            self._set(self._top, name, Entry("folder", folder.tree, 0o755))
        self._store(self._top)

    def _scan(self, folder: _Folder, descriptor: int, inherited: Exclusions, stale: Stale) -> None:
        """Brings the folder up to date, and closes its descriptor."""
        try:
            if stale is None or ".gitignore" in stale or ".git" in stale:
                self.watcher.watch(descriptor, folder.names)
                present = os.listdir(descriptor)
                folder.ignores = self._ignores(folder, descriptor, inherited, present)
                stale = dict.fromkeys(present)
                for name in folder.entries.keys() - stale.keys():
                    self._set(folder, name, None)
            for name, below in stale.items():
                if self.stopped:
                    raise CheckpointError("The session was closed before its checkpoint was complete.")
                self._set(folder, name, self._look(folder, descriptor, name, below))
        finally:
            os.close(descriptor)
        self._store(folder)

    def _ignores(
        self, folder: _Folder, descriptor: int, ignores: Exclusions, present: list[str]
    ) -> Exclusions:
        layout = Layout.at(Path(folder.path)) if ".git" in present else None
        if layout and (not ignores.everything or ignores.tracks(folder.path[:-1])):
            index = self._indexes.setdefault(folder.names, Index(self.workspace, layout))
            ignores = Exclusions.of_repository(index)
        if ".gitignore" in present:
            ignores = ignores.with_file(folder.path, read_rules(".gitignore", descriptor))
        return ignores

    def _look(self, folder: _Folder, descriptor: int, name: str, stale: Stale) -> Entry | None:
        try:
            found = os.lstat(name, dir_fd=descriptor)
        except OSError as error:
            return uncovered("unreadable") if isinstance(error, PermissionError) else None
        known = folder.entries.get(name)
        if known is None or known.kind == "uncovered":
            refusal = self._admit(folder, name, found)
            if refusal:
                return refusal
        if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
            if found.st_nlink > 1:
                self._linked.add((*folder.names, name))
            path = folder.path + name
            return self.contents.unchanged(path, found) or self.contents.entry(descriptor, name, path, found)
        if stat.S_ISDIR(found.st_mode):
            self._unwatched.discard((*folder.names, name))
            return self._descend(folder, descriptor, name, found, stale)
        return uncovered("a socket, FIFO or device")

    def _admit(self, folder: _Folder, name: str, found: os.stat_result) -> Entry | None:
        """Counts in a name that has not been covered so far, or gives the entry that says why not."""
        path = folder.path + name
        if is_protected(name) or path in self._skipped:
            return uncovered(PROTECTED)
        if (*folder.names, name) in self._included:
            return None
        if folder.ignores.matches(path, stat.S_ISDIR(found.st_mode)):
            if stat.S_ISDIR(found.st_mode) and name not in CACHES and not folder.ignores.tracks(path):
                self._unwatched.add((*folder.names, name))
            return None if folder.ignores.tracks(path) else uncovered(IGNORED, found)
        if found.st_size > MAX_FILE_BYTES:
            return None  # never read, so it does not count
        if self._files >= MAX_FILES or self._bytes >= MAX_BYTES:
            return uncovered(f"past the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GB", found)
        self._files += 1
        self._bytes += found.st_size
        return None

    def _descend(
        self, parent: _Folder, above: int, name: str, found: os.stat_result, stale: Stale
    ) -> Entry | None:
        if len(parent.names) >= MAX_DEPTH:
            return uncovered(f"more than {MAX_DEPTH} folders deep")
        try:
            descriptor = os.open(name, FOLDER_FLAGS, dir_fd=above)
        except FileNotFoundError:
            return None
        except OSError:
            return uncovered("unreadable")
        if name not in parent.folders:
            parent.folders[name] = _Folder(f"{parent.path}{name}/", (*parent.names, name))
            stale = None
        folder = parent.folders[name]
        ignores = parent.ignores
        if ignores.matches(parent.path + name, is_folder=True):
            ignores = Exclusions(index=ignores.index, everything=True)
        self._scan(folder, descriptor, ignores, stale)
        return Entry("folder", folder.tree, kept_mode("folder", found.st_mode))

    def _set(self, folder: _Folder, name: str, entry: Entry | None) -> None:
        if folder.entries.get(name) == entry:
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
        folder.tree = write_tree(self.objects, folder.entries)
        folder.gaps = [gap for child in folder.folders.values() for gap in child.gaps]
        for name, entry in folder.entries.items():
            if entry.why and entry.why not in (IGNORED, PROTECTED):
                folder.gaps.append((folder.path + name, entry.why))
