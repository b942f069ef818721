"""Keeps secret files from being lost to a command that can reach them. No checkpoint holds them. Blocking."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .. import confinement
from ..errors import SandboxError
from ..secret_names import read_small
from ..workspace import Workspace
from .verdict import MAX_SECRET_BYTES


class Rescue:
    """Holds the files in memory while one command runs. Only an overwritten one is written to `folder`."""

    def __init__(self, workspace: Workspace, folder: Path, paths: Iterable[Path]) -> None:
        self._workspace = workspace
        self._folder = folder
        real = (path.resolve() for path in paths)
        inside = (path for path in real if confinement.outermost_root(path, workspace))
        self._held = {path: content for path in inside if (content := _read(path))}

    @property
    def is_empty(self) -> bool:
        return not self._held

    def finish(self, present: Iterable[Path], put_back: bool) -> list[str]:
        """Says what it did. A file whose content is still among those `present` was only moved."""
        lost = {path: content for path, content in self._held.items() if _read(path) != content}
        surviving = set(map(_read, present)) if lost else set()
        notes = []
        for path, content in lost.items():
            name = self._workspace.display(path)
            if content in surviving and not self._has_twin(path):
                continue
            if put_back and self._put_back(path, content):
                notes.append(f"{name} is a secret file, so it was put back. Only the user can delete it.")
            else:
                notes.append(f"The secret file {name} has changed or gone. {self._save(path, content)}")
        return notes

    def _has_twin(self, path: Path) -> bool:
        """Then to find its content elsewhere does not show that it was moved."""
        return list(self._held.values()).count(self._held[path]) > 1

    def _put_back(self, path: Path, content: bytes) -> bool:
        """False if anything is in its place, or a link is on the way there."""
        with (
            suppress(OSError, SandboxError),
            confinement.open_folder(path.parent, self._workspace, create=True) as folder,
            open(
                os.open(path.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
            ) as file,
        ):
            file.write(content)
            file.flush()
            return True
        return False

    def _save(self, path: Path, content: bytes) -> str:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, copy = tempfile.mkstemp(prefix=f"{path.name[:100]}.", dir=self._folder)
            with open(descriptor, "wb") as file:
                file.write(content)
        except OSError as error:
            return f"Its earlier content could not be saved: {error.strerror}."
        return f"Tell the user that its earlier content is in {copy}."


def _read(path: Path) -> bytes:
    return read_small(path, 25 * MAX_SECRET_BYTES)
