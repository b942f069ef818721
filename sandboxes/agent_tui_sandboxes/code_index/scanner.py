"""Lists the files that may be code, each with a stamp that changes when the file does."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from ..files.confinement import Kind
from ..files.walk import Walk
from ..files.watcher import Watcher
from ..secrets.file_names import DEPENDENCY_FOLDERS
from ..util.encoding import STRAY
from ..workspace import Workspace
from .languages import may_be_code

UNSETTLED = ""  # the stamp of a file so new that it could change again within the same tick of the clock
# The watcher misses a few things, such as a write through a hard link from outside.
TRUSTED_SECONDS = 60
_SECOND = 10**9
_VIRTUAL_ENVIRONMENT = "pyvenv.cfg"


class _Listing(NamedTuple):
    kinds: dict[str, Kind]
    stamps: dict[str, str]


class Scanner:
    """Where changes can be watched, only the folders that had one are listed again."""

    def __init__(self, workspace: Workspace, check: Callable[[], None]) -> None:
        self._workspace = workspace
        self._check = check
        self._watcher: Watcher | None = None
        self._listings: dict[str, _Listing] = {}
        self._trusted_until = 0.0

    def notice_changes(self) -> bool:
        """Whether any file may have changed since this was last called. Call it before `stamps`."""
        self._watcher = self._watcher or Watcher()
        stale = self._watcher.drain()
        if stale is None or time.monotonic() > self._trusted_until:
            self._listings.clear()
            self._trusted_until = time.monotonic() + TRUSTED_SECONDS
            return True
        if not stale:
            return False
        # When a folder is moved or replaced, the folders in it raise no event.
        named = (os.path.join(folder, name) for folder, names in stale.items() for name in names or [""])
        trees = tuple(os.path.join(path, "") for path in named if path.rstrip("/") in self._listings)
        kept = (folder for folder in self._listings.keys() - stale if not f"{folder}/".startswith(trees))
        self._listings = {folder: self._listings[folder] for folder in kept}
        return True

    def stamps(self) -> Iterator[tuple[str, str]]:
        """Names are as `Workspace.display` gives them."""
        inside = os.path.join(self._workspace.root, "")
        for root in self._workspace.roots:
            for path in _Walk(self._workspace, root, self._check, self._kinds).paths(regular_only=True):
                folder, _, name = path.rpartition("/")
                yield path.removeprefix(inside), self._listings[folder or "/"].stamps[name]

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def _kinds(self, folder: Path) -> dict[str, Kind]:
        listing = self._listings.get(str(folder))
        if listing is None or UNSETTLED in listing.stamps.values():
            listing = self._listings[str(folder)] = self._list(folder)
        is_installed = _VIRTUAL_ENVIRONMENT in listing.kinds and folder not in self._workspace.roots
        return {} if is_installed else listing.kinds

    def _list(self, folder: Path) -> _Listing:
        listing = _Listing({}, {})
        with suppress(OSError), ExitStack() as stack:
            # A link swapped in above this folder gains nothing: `read_source` opens no file behind one.
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            if self._watcher:
                self._watcher.watch(descriptor, (str(folder),))
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    with suppress(OSError):
                        _add(listing, entry)
        return listing


class _Walk(Walk):
    """A walk over the scanner's listings."""

    def __init__(
        self,
        workspace: Workspace,
        root: Path,
        check: Callable[[], None],
        kinds: Callable[[Path], dict[str, Kind]],
    ) -> None:
        super().__init__(workspace, root, check)
        self._kinds = kinds

    def _list(self, folder: Path) -> dict[str, Kind]:
        return self._kinds(folder)


def _add(listing: _Listing, entry: os.DirEntry[str]) -> None:
    name = entry.name
    if STRAY.search(name) or "\n" in name:  # no tool could be given such a name
        return
    if entry.is_dir(follow_symlinks=False):
        listing.kinds[name] = "other" if name in DEPENDENCY_FOLDERS else "folder"
    elif may_be_code(name) and entry.is_file(follow_symlinks=False):
        listing.stamps[name] = _stamp(entry.stat(follow_symlinks=False))
        listing.kinds[name] = "file"
    elif name.startswith(".") or name == _VIRTUAL_ENVIRONMENT:  # the walk looks for ignore files
        listing.kinds[name] = "other"


def _stamp(status: os.stat_result) -> str:
    # Some file systems count in whole seconds, or in pairs of them.
    tick = _SECOND // 50 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    if abs(time.time_ns() - status.st_ctime_ns) < tick:
        return UNSETTLED
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
