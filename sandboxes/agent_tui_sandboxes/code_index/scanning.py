"""Lists the files that may be code, each with a stamp that changes when the file does."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..checkpoints.watching import Watcher
from ..confinement import Kind, open_folder
from ..encoding import STRAY
from ..secret_names import DEPENDENCY_FOLDERS
from ..walking import Walk
from ..workspace import Workspace
from .languages import may_be_code

UNSETTLED = ""  # the stamp of a file so new that it could change again within the same tick of the clock
_SECOND = 10**9


class Scan(Walk):
    """A walk that leaves out installed dependencies, and has every folder that it lists watched."""

    def __init__(self, workspace: Workspace, root: Path, watcher: Watcher, check: Callable[[], None]) -> None:
        super().__init__(workspace, root, check)
        self._watcher = watcher
        self._stamps: dict[str, str] = {}

    def stamp(self, path: str) -> str:
        return self._stamps[path]

    def _list(self, folder: Path) -> dict[str, Kind]:
        entries: dict[str, Kind] = {}
        with suppress(OSError), open_folder(folder, self._workspace) as descriptor:
            self._watcher.watch(descriptor, ())
            with os.scandir(descriptor) as listing:
                for entry in listing:
                    with suppress(OSError):
                        self._add(entries, str(folder), entry)
        is_environment = "pyvenv.cfg" in entries and folder != self._start
        return {} if is_environment else entries

    def _add(self, entries: dict[str, Kind], folder: str, entry: os.DirEntry[str]) -> None:
        name = entry.name
        if STRAY.search(name) or "\n" in name:  # no tool could be given such a name
            return
        if entry.is_dir(follow_symlinks=False):
            entries[name] = "other" if name in DEPENDENCY_FOLDERS else "folder"
        elif may_be_code(name) and entry.is_file(follow_symlinks=False):
            self._stamps[os.path.join(folder, name)] = _stamp(entry.stat(follow_symlinks=False))
            entries[name] = "file"
        elif name.startswith(".") or name == "pyvenv.cfg":
            entries[name] = "other"


def _stamp(status: os.stat_result) -> str:
    # Some file systems count in whole seconds, or in pairs of them.
    tick = _SECOND // 50 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    if abs(time.time_ns() - status.st_ctime_ns) < tick:
        return UNSETTLED
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
