"""Disables the git settings, git hooks and `.agent-tui` folders that commands create.

They would run on the host, and a read-only mount can protect only what already exists. The write log tells a
folder that a command made from one that the user made.
"""

import fcntl
import json
import os
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agent_tui_sandboxes.checkpoints.tracking.write_log import WriteLog
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.git import sanitize
from agent_tui_sandboxes.workspace import Workspace

from .mounts import find_protected_names
from .paths import is_inside

FOLDER = "quarantine"  # in the project's state folder: how far each open session has checked
_GIT_FILES = {"config", "config.worktree", "commondir"}
_GIT_FOLDERS = {"hooks", "rebase-merge", "modules", "worktrees"}


def notice(disabled: Collection[Path], workspace: Workspace) -> str:
    names = sorted(map(workspace.display, disabled))
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
    return (
        f"A command wrote settings or hooks that would run on the user's machine. "
        f"They are set aside as {listed}. Only the user may put them back."
    )


class Quarantine:
    """Disables the git settings, hooks and `.agent-tui` folders made in one sandbox. Blocking."""

    def __init__(self, workspace: Workspace, state_folder: Path, log: WriteLog | None) -> None:
        self._workspace = workspace
        self._folder = state_folder / FOLDER
        self._log = log
        self._offset = 0
        self._suspects: set[Path] = set()  # checked after every command, until a mount protects them
        self._protected: list[Path] | None = None
        self._lock = threading.Lock()
        self._record: int | None = None

    def begin(self, protected: Collection[Path]) -> None:
        """Starts checking. Call it before a sandbox starts, with the paths that it cannot write."""
        with self._lock:
            self._protected = list(protected)
            self._suspects = {path for path in self._suspects if not is_inside(path, self._protected)}
            self._save()

    def sweep(self, may_walk: bool = True) -> list[Path]:
        """Disables the unsafe files that commands have made, and returns their new names.

        Without a complete write log it searches the whole workspace, if `may_walk` allows.
        """
        with self._lock:
            if self._protected is None:
                return []
            offset = self._offset
            is_complete = self._read_log()
            if may_walk and not (is_complete and self._log and self._log.has_tracker):
                self._suspect(
                    path for it in find_protected_names(self._workspace.roots) for path in _within(it)
                )
            disabled = self._disable_suspects()
            if disabled and self._log:
                self._log.claim(disabled)  # or undo would take the new names for someone else's files
            if offset != self._offset:
                self._save()
            return disabled

    def sweep_after_crashes(self) -> list[Path]:
        """Finishes the checks that killed sessions left undone."""
        disabled = []
        for file in self._folder.glob("*.json"):
            with suppress(OSError, ValueError, KeyError), file.open() as record:
                fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
                left = json.load(record)
                if left["root"] == str(self._workspace.root):
                    disabled += self._sweep_for(
                        left["log"], left["offset"], left["suspects"], left["protected"]
                    )
                    file.unlink()
        return disabled

    def close(self) -> None:
        with self._lock:
            if self._record is not None:
                self._record_path.unlink(missing_ok=True)
                os.close(self._record)
            self._record = self._protected = None

    def _sweep_for(self, log: str, offset: int, suspects: list[str], protected: list[str]) -> list[Path]:
        other = Quarantine(self._workspace, self._folder.parent, WriteLog(Path(log)))
        other._offset, other._suspects = offset, set(map(Path, suspects))
        other._protected = list(map(Path, protected))
        other._read_log()
        return other._disable_suspects()

    def _read_log(self) -> bool:
        """Adds newly written paths to the suspects. Returns whether the log is complete."""
        if self._log is None or self._log.size < self._offset:
            return False
        records, self._offset = self._log.records_from(self._offset)
        self._suspect(record.path for record in records if record.kind in "WC")
        return all(record.kind != "?" for record in records)

    def _suspect(self, written: Iterable[str]) -> None:
        for path in map(Path, {place for name in written for place in _settings_folders(name)}):
            if is_inside(path.parent, self._workspace.roots) or path in self._workspace.roots:
                self._suspects.update([] if is_inside(path, self._protected or []) else [path])

    def _disable_suspects(self) -> list[Path]:
        disabled: list[Path] = []
        for path in sorted(self._suspects):
            with suppress(OSError, SandboxError):  # it has just changed: the next sweep will retry
                disabled.extend(self._disable(path))
        return disabled

    def _disable(self, path: Path) -> Iterator[Path]:
        name = path.name.lower()
        if not os.path.lexists(path):
            return
        is_folder = path.is_dir() and not path.is_symlink()
        if name == ".agent-tui" and path not in self._workspace.roots:
            yield sanitize.disable(path, self._workspace)
        elif name == ".git" and not is_folder:
            if not sanitize.is_safe_pointer(path, self._workspace):
                yield sanitize.disable(path, self._workspace)
        elif is_folder and (name == ".git" or sanitize.is_git_folder(path)):
            yield from sanitize.sanitize_git_folder(path, self._workspace)
        elif path.is_symlink() and ".git" in path.parts:  # in place of a submodule's folder
            yield sanitize.disable(path, self._workspace)

    @property
    def _record_path(self) -> Path:
        assert self._log
        return self._folder / f"{self._log.path.stem}.json"

    def _save(self) -> None:
        """Saves progress for `sweep_after_crashes`. The file stays locked while this process lives."""
        if self._log is None:
            return
        left = {"root": self._workspace.root, "log": self._log.path, "offset": self._offset}
        data = json.dumps(
            left | {"suspects": list(self._suspects), "protected": self._protected}, default=str
        )
        with suppress(OSError):
            if self._record is None:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._record = os.open(self._record_path, os.O_WRONLY | os.O_CREAT, 0o600)
                fcntl.flock(self._record, fcntl.LOCK_EX)
            os.ftruncate(self._record, os.pwrite(self._record, data.encode(), 0))


def _settings_folders(written: str) -> Iterator[str]:
    """The folders whose settings a write to this path may have changed."""
    names = written.split("/")
    last = len(names) - 1
    for place, name in enumerate(map(str.lower, names)):
        is_submodule = names[place - 1] in ("modules", "worktrees") and ".git" in names
        if name == ".agent-tui" or (place == last and (name == ".git" or is_submodule)):
            yield "/".join(names[: place + 1])
        # Under any other name than `.git`, these are what makes a folder a repository.
        completes = name in ("head", "objects", "refs") and names[place - 1] != ".git"
        if (place == last and (completes or name in _GIT_FILES)) or (
            place >= last - 1 and name in _GIT_FOLDERS
        ):
            yield "/".join(names[:place])


def _within(marker: Path) -> Iterator[str]:
    yield str(marker)
    if not marker.is_symlink():
        yield from map(str, (*marker.glob("modules/**/HEAD"), *marker.glob("worktrees/*/HEAD")))
