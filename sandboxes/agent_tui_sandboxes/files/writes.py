"""Writes files, keeping their mode, owner and links, and several of them as one transaction."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import BinaryIO

from ..errors import SandboxError
from ..workspace import Workspace
from . import confinement


def save(folder: int, name: str, data: bytes, current: BinaryIO | None) -> None:
    """Writes a file, atomically where possible. `current` is the existing file, open for writing, or None."""
    temporary = f".agent-tui-{os.urandom(6).hex()}.tmp"
    try:
        mode = 0o600 if current else 0o666
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    except PermissionError:
        if current is None:
            raise
        _write(current, data)
        return
    try:
        with open(descriptor, "wb") as copy:
            _write(copy, data)
            if current and not _take_over(current.fileno(), descriptor):
                # Write in place. The copy proves that there is space, and is a backup if this is interrupted.
                _write(current, data)
                return
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)


def _write(file: BinaryIO, data: bytes) -> None:
    file.seek(0)
    file.write(data)
    file.truncate()
    file.flush()
    os.fsync(file.fileno())


def _take_over(original: int, copy: int) -> bool:
    """Gives the copy the original's owner, mode and attributes. False if it cannot replace the original."""
    wanted, made = os.fstat(original), os.fstat(copy)
    if wanted.st_nlink > 1:
        return False
    try:
        if (wanted.st_uid, wanted.st_gid) != (made.st_uid, made.st_gid):
            os.fchown(copy, wanted.st_uid, wanted.st_gid)
        os.fchmod(copy, stat.S_IMODE(wanted.st_mode))
    except OSError:
        return False
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            for attribute in os.listxattr(original):
                os.setxattr(copy, attribute, os.getxattr(original, attribute))
    return True


@dataclass(frozen=True)
class Operation:
    """Creates, rewrites, moves or deletes one file."""

    source: str
    expected: str | None  # its fingerprint; None for a new file
    target: str | None  # None deletes it
    data: bytes | None  # None keeps its content


class Transaction:
    """Changes files, and rolls all back if the block fails. Paths must be resolved and checked. Blocking."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._undo: list[tuple[Path, Callable[[], None]]] = []
        self._set_aside: set[Path] = set()

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is None:
            for path in self._set_aside:
                with suppress(OSError):
                    self._remove(path, os.unlink)
        elif stuck := self._roll_back():
            raise SandboxError(f"{error} These could not be put back, but /undo has them: {stuck}") from error
        elif isinstance(error, SandboxError):
            raise type(error)(f"{error} No file was changed.") from error

    def set_aside(self, path: Path) -> Path:
        """Renames a file out of the way. It is deleted at the end, unless `move` gives it a new name."""
        aside = path.with_name(f".agent-tui-{os.urandom(6).hex()}.tmp")
        self._rename(path, aside)
        self._undo.append((path, lambda: self._rename(aside, path)))
        self._set_aside.add(aside)
        return aside

    def move(self, aside: Path, path: Path) -> None:
        self._make_folders(path)
        self._rename(aside, path)
        self._undo.append((path, lambda: self._rename(path, aside)))
        self._set_aside.remove(aside)

    def create(self, path: Path, data: bytes) -> None:
        self._make_folders(path)
        with confinement.open_folder(path.parent, self._workspace) as folder:
            _require_free(folder, path.name)
            save(folder, path.name, data, None)
        self._undo.append((path, lambda: self._remove(path, os.unlink)))

    def rewrite(self, path: Path, data: bytes) -> None:
        with (
            confinement.open_folder(path.parent, self._workspace) as folder,
            confinement.open_regular(folder, path.name, writing=True) as file,
        ):
            old = file.read()
            # Before the write, as one in place can fail halfway.
            self._undo.append((path, lambda: self._restore(path, old)))
            save(folder, path.name, data, file)

    def _restore(self, path: Path, data: bytes) -> None:
        with (
            confinement.open_folder(path.parent, self._workspace) as folder,
            confinement.open_regular(folder, path.name, writing=True) as file,
        ):
            if file.read() != data:
                save(folder, path.name, data, file)

    def _roll_back(self) -> str:
        """Undoes the changes so far. Returns the names of the files that could not be put back."""
        stuck = []
        for path, undo in reversed(self._undo):
            try:
                undo()
            except (OSError, SandboxError):
                stuck.append(self._workspace.display(path))
        return ", ".join(stuck)

    def _make_folders(self, path: Path) -> None:
        folder = path.parent
        if os.path.lexists(folder):
            return
        self._make_folders(folder)
        with confinement.open_folder(folder, self._workspace, create=True):
            self._undo.append((folder, lambda: self._remove(folder, os.rmdir)))

    def _rename(self, source: Path, target: Path) -> None:
        with (
            confinement.open_folder(source.parent, self._workspace) as old,
            confinement.open_folder(target.parent, self._workspace) as new,
        ):
            _require_free(new, target.name)
            os.rename(source.name, target.name, src_dir_fd=old, dst_dir_fd=new)

    def _remove(self, path: Path, remove: Callable[..., None]) -> None:
        with confinement.open_folder(path.parent, self._workspace) as folder:
            remove(path.name, dir_fd=folder)


def _require_free(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.stat(name, dir_fd=folder, follow_symlinks=False)
        raise SandboxError(f"{name} exists already.")
