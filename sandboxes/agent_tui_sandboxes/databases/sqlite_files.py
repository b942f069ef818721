"""Opens a SQLite file of the current folder, so that no other file is reached and a read leaves none."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote

import apsw

_VFS = "confined"
_WAL_VERSION = (18, b"\x02")  # where the header says that the database is in WAL mode, and how


class ChangedWhileReading(Exception):
    """Another program wrote to a database that was being read without locks."""


class _OneDatabase(apsw.VFS):
    """Keeps names relative to the current folder, which was opened under confinement.

    SQLite itself opens every file without following a link.
    """

    def __init__(self, name: str, base: str, write: bool) -> None:
        super().__init__(_VFS, base)
        self._names = {f"./{name}{suffix}" for suffix in ("", "-wal", "-journal")}
        self._write = write

    def xFullPathname(self, name: str) -> str:
        return name

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> Any:
        self._check(name.filename() if isinstance(name, apsw.URIFilename) else name)
        return super().xOpen(name, flags)

    def xDelete(self, filename: str, syncdir: bool) -> None:
        self._check(filename)
        if self._write:
            super().xDelete(filename, syncdir)

    def _check(self, name: str | None) -> None:
        # A crafted journal can name any file as one to delete. A temporary file has no name.
        if name is not None and name not in self._names:
            raise apsw.CantOpenError("only the database's own files may be opened")


@contextmanager
def connect(name: str, write: bool) -> Iterator[apsw.Connection]:
    """Raises `Changed` at the end if what was read cannot be relied on."""
    before = _stamp(name)
    has_log, has_index = os.path.lexists(f"{name}-wal"), os.path.lexists(f"{name}-shm")
    # To lock a WAL database that nobody has open, a reader would have to create files that it cannot remove.
    unlocked = not write and (has_log or _is_wal(name)) and not (has_log and has_index)
    options = "" if write else "immutable=1" if unlocked and not has_log else "readonly_shm=1"
    flags = apsw.SQLITE_OPEN_URI | (apsw.SQLITE_OPEN_READWRITE if write else apsw.SQLITE_OPEN_READONLY)
    vfs = _OneDatabase(name, "unix-none" if unlocked else "unix", write)
    try:
        with closing(apsw.Connection(f"file:./{quote(name)}?{options}", flags, _VFS)) as connection:
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(not write))
            if unlocked:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()  # keeps the index in memory
            yield connection
    finally:
        vfs.unregister()
        if unlocked and _stamp(name) != before:
            raise ChangedWhileReading


def _is_wal(name: str) -> bool:
    offset, mark = _WAL_VERSION
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(offset + 1)[offset:] == mark


def _stamp(name: str) -> tuple[int, int, int]:
    status = os.lstat(name)
    return status.st_ino, status.st_size, status.st_mtime_ns
