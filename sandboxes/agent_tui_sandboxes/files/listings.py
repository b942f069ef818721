"""Lists folders for a walk, and remembers the listings so that the next walk needs one `stat` a folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..workspace import Workspace
from .confinement import FOLDER_FLAGS, Kind, entries_of, open_folder
from .patterns import Ignores, is_ignored
from .stamps import Signature, is_on_local_disk, is_racy, signature_of

_MAX_FOLDERS = 50_000  # that are remembered


class Contents(NamedTuple):
    """A folder's names that are not ignored, in order."""

    files: Sequence[str]
    folders: Sequence[str]
    others: Sequence[str]  # links, pipes and the like
    ignored: int
    has_all_files: bool


@dataclass(slots=True)
class Listing:
    """A folder's entries, and its signature from just before they were read."""

    path: str
    signature: Signature = ()
    entries: dict[str, Kind] = field(default_factory=dict)
    _filtered: tuple[Ignores, Contents] | None = None

    prefix: str = field(init=False)  # the path with a closing slash

    def __post_init__(self) -> None:
        self.prefix = self.path.rstrip("/") + "/"

    def contents(self, ignores: Ignores) -> Contents:
        if self._filtered is None or self._filtered[0] != ignores:
            self._filtered = ignores, self._filter(ignores)
        return self._filtered[1]

    def _filter(self, ignores: Ignores) -> Contents:
        kept: dict[Kind, list[str]] = {"file": [], "folder": [], "other": []}
        ignored, has_all_files = 0, True
        for name, kind in self.entries.items():
            if name == ".git" or (ignores and is_ignored(ignores, self.prefix + name, kind == "folder")):
                ignored += name != ".git"
                has_all_files &= kind != "file"
            else:
                kept[kind].append(name)
        return Contents(kept["file"], kept["folder"], kept["other"], ignored, has_all_files)


class ListingCache:
    """The listings of folders on local disks. Each is used only while its folder is unchanged."""

    def __init__(self) -> None:
        self._listings: dict[str, Listing] = {}
        self._is_local: dict[int, bool] = {}  # by device
        self.large_files: set[str] = set()  # that a search has skipped, and the next probably will

    def get(self, path: str) -> Listing | None:
        listing = self._listings.get(path)
        return listing if listing and listing.signature == signature_of(os.lstat(path)) else None

    def read(self, path: str, descriptor: int) -> Listing:
        found = os.fstat(descriptor)
        is_settled = not is_racy(found)
        listing = Listing(path, signature_of(found), entries_of(descriptor))
        if found.st_dev not in self._is_local:
            self._is_local[found.st_dev] = is_on_local_disk(descriptor)
        if len(self._listings) >= _MAX_FOLDERS:
            self._listings.clear()
        if self._is_local[found.st_dev] and is_settled:
            self._listings[path] = listing
        return listing


class FolderLister:
    """Lists a walk's folders without following links. Keeping the parents open saves most of the work."""

    def __init__(self, workspace: Workspace, cache: ListingCache) -> None:
        self._workspace = workspace
        self._cache = cache
        self._open: list[tuple[str, int]] = []

    def list(self, path: str) -> Listing:
        """Empty if the folder is unreadable or missing."""
        try:
            return self._cache.get(path) or self._cache.read(path, self._descriptor(path))
        except OSError:
            return Listing(path)

    def _descriptor(self, path: str) -> int:
        parent, _, name = path.rpartition("/")
        while self._open and self._open[-1][0] != parent:
            os.close(self._open.pop()[1])
        if self._open:
            folder = os.open(name, FOLDER_FLAGS, dir_fd=self._open[-1][1])
        else:
            with open_folder(Path(path), self._workspace) as opened:
                folder = os.dup(opened)
        self._open.append((path, folder))
        return folder

    def close(self) -> None:
        while self._open:
            os.close(self._open.pop()[1])
