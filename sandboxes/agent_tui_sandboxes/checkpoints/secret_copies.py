"""Private copies of the secret files that a restore removes, so that it can be reversed. Blocking.

They are kept outside the object store, so no export, backup or shared store has them.
"""

import os
import shutil
import stat
from pathlib import Path
from typing import BinaryIO

from .objects import digest, open_private
from .trees import SECRET, Entry, kept_mode

SECRETS_FOLDER = "secrets"


def is_secret(entry: Entry | None) -> bool:
    return entry is not None and entry.why == SECRET


def version_of(entry: Entry | None) -> Entry | str | None:
    """A value by which to compare entries. For a secret file, size and time: a restore changes its inode."""
    return entry.id.partition(":")[2] if entry and is_secret(entry) else entry


class SecretCopies:
    """One session's copies. Each is named SESSION-KEY-MODE, and is deleted with its session."""

    def __init__(self, store: Path, session_id: str) -> None:
        self._folder = store / SECRETS_FOLDER
        self._session_id = session_id

    def find(self, path: str, entry: Entry) -> Path | None:
        """The saved copy of this version of a secret file, if any.

        Any session's will do, so a fork can redo.
        """
        return next(self._folder.glob(f"*-{_key(path, entry)}-???*"), None)

    def keep(self, path: str, entry: Entry, source: BinaryIO) -> None:
        mode = kept_mode("file", stat.S_IMODE(os.fstat(source.fileno()).st_mode))
        self._folder.mkdir(mode=0o700, exist_ok=True)
        partial = self._folder / f"{self._session_id}-partial"
        with open(partial, "wb", opener=open_private) as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
        partial.replace(self._folder / f"{self._session_id}-{_key(path, entry)}-{mode:03o}")

    def load(self, path: str, entry: Entry) -> tuple[bytes, int, int]:
        """A saved copy's content, mode, and time of last change in nanoseconds."""
        copy = self.find(path, entry)
        if copy is None:
            raise FileNotFoundError("its copy has gone")
        return copy.read_bytes(), int(copy.name.rpartition("-")[2], 8), int(entry.id.rpartition(":")[2])


def _key(path: str, entry: Entry) -> str:
    return digest(os.fsencode(f"{path}\0{version_of(entry)}"))
