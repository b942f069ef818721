"""Backs up the SQLite store into one file, and restores it."""

import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import product
from pathlib import Path

from .archives import BadArchive, Format, read_archive, write_archive
from .database import explained
from .errors import SessionError, StoreError
from .locks import is_locked, locked
from .maintenance import maintenance_lock, refuse_if_in_use
from .memory import layout
from .memory.database import check_memory_files, copy_memory_files
from .sqlite import SqliteStore
from .store import Store

DATABASE = "sessions.db"
BACKUP = Format(
    name="agent-tui-backup",
    version=2,
    command="agent-tui sessions backup",
    members=(
        r"sessions\.db|output/\w+/(sub-\d+/)?\d+/\d+\.log"
        r"|checkpoints/\w+/((objects|chunked)/[0-9a-f]{2}/[0-9a-f]{38}|included/\w+|crashes/[\w-]+)"
        f"|{layout.FILE_PATTERN}"
    ),
    max_members=1_000_000,
    max_bytes=200 * 2**30,
)
_FOLDERS = ("output", "checkpoints")


def unsupported_store_error(location: str) -> SessionError:
    return SessionError(
        f"`sessions backup` and `restore` are for the SQLite store, and yours is {location}. Use that "
        "database's own tools, such as pg_dump and pg_restore, or `sessions export` for one session."
    )


def back_up(
    store: Store,
    path: Path,
    is_wanted: Callable[[Path], bool] = lambda _: True,
    unpack: Callable[[Path, Path], None] = lambda *_: None,
) -> int:
    """Writes a backup and returns its number of sessions.

    The database is copied first, so every file that it refers to is already on disk. `is_wanted` then decides
    which of the checkpoints' content files to include. `unpack` writes a project's packed objects to another
    folder, as such files.
    """
    if not isinstance(store, SqliteStore):
        raise unsupported_store_error(store.location)
    with explained(store.path), maintenance_lock(store.folder), _scratch(store.folder) as scratch:
        copy = Path(scratch, DATABASE)
        with closing(sqlite3.connect(copy)) as target:
            store.db.backup(target)
        count = _checked_count(copy.parent)
        for project in store.folder.glob("checkpoints/*/"):
            unpack(project, Path(scratch, "checkpoints", project.name))
        write_archive(path, BACKUP, {"created": time.time()}, _members(store.folder, copy, is_wanted))
    return count


def restore(folder: Path, path: Path) -> tuple[int, Path | None]:
    """Replaces the store with a backup. Returns the number of sessions, and where the old store was moved.

    The old store is never opened, as it may be damaged.
    """
    with explained(folder / DATABASE):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with maintenance_lock(folder), _scratch(folder) as name:
            scratch = Path(name)
            files = read_archive(path, BACKUP, scratch)["files"]
            if DATABASE not in files or not (scratch / DATABASE).stat().st_size:
                raise BadArchive(path, "it holds no store")
            try:
                count = _checked_count(scratch)
                check_memory_files(scratch)
            except StoreError as error:
                raise BadArchive(path, "the store in it is damaged, or from a newer agent-tui") from error
            with locked(folder / "locks" / "migrate"):
                locks = (folder / "locks").glob("[0-9a-f]" * 12)
                refuse_if_in_use(lock.name for lock in locks if is_locked(lock))
                return count, _swap(folder, scratch)


def _scratch(folder: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder)


def _members(folder: Path, database: Path, is_wanted: Callable[[Path], bool]) -> Iterator[tuple[str, Path]]:
    yield DATABASE, database
    yield from copy_memory_files(folder, database.parent)
    written = set()
    for base, top in product((folder, database.parent), _FOLDERS):
        for parent, _, names in os.walk(base / top):
            for path in (Path(parent, name) for name in names):
                member = path.relative_to(base).as_posix()
                is_content = path.parent.parent.name in ("objects", "chunked")
                is_new = member not in written and re.fullmatch(BACKUP.members, member)
                if is_new and (not is_content or is_wanted(path)):
                    written.add(member)
                    yield member, path


def _checked_count(folder: Path) -> int:
    with closing(SqliteStore(folder)) as store:
        store.check()
        return len(store.sessions())


def _swap(folder: Path, new: Path) -> Path | None:
    parts = (*_FOLDERS, layout.FOLDER, DATABASE)
    old = [name for name in (*parts, f"{DATABASE}-wal", f"{DATABASE}-shm") if (folder / name).exists()]
    kept = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=folder)) if old else None
    for name in old:
        (folder / name).rename(f"{kept}/{name}")
    for name in parts:
        if (new / name).exists():
            (new / name).rename(folder / name)
    return kept
