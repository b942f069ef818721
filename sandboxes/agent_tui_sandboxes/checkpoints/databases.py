"""Keeps a restore from corrupting a SQLite database, whose state is spread over up to four files."""

import fcntl
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .objects import EMPTY_BLOB
from .trees import Difference, Entry, Trees, has_content

_JOURNALS = ("-wal", "-journal")
_SUFFIXES = ("", *_JOURNALS, "-shm")  # the last is an index, which SQLite builds anew
SQLITE_HEADER = b"SQLite format 3\0"
# The bytes that SQLite locks. A connection in WAL mode holds a shared lock for as long as it is open.
_LOCK_START, _LOCK_LENGTH = 1 << 30, 512


def database_of(name: str) -> str | None:
    """The database that a file of this name would be the journal of."""
    return name.rpartition("-")[0] if name.endswith(_JOURNALS) else None


def unsafe_edits(
    trees: Trees, root: Path, now: str, earlier: Iterable[str], edits: Mapping[str, Difference]
) -> Iterator[tuple[str, str]]:
    """Yields the database files that are unsafe to restore, each with why.

    `earlier` are the checkpoints being restored.
    """
    checkpoints = list(earlier)
    for database in sorted({database_of(path) or path.removesuffix("-shm") for path in edits}):
        family = [database + end for end in _SUFFIXES]
        state = family[:-1]
        if _is_in_use(root / database):
            why = "a program has this database open; close it, and try again"
        elif any(trees.find(now, path) or path in edits for path in state[1:]):
            wanted = [_content(edits[path].new if path in edits else trees.find(now, path)) for path in state]
            if any(wanted == [_content(trees.find(it, path)) for path in state] for it in checkpoints):
                continue
            why = "the database has been changed since, and its files only fit together"
        else:
            continue
        yield from ((path, why) for path in family if path in edits)


def _content(entry: Entry | None) -> str | None:
    return entry.id if entry and (entry.why or has_content(entry)) and entry.id != EMPTY_BLOB else None


def _is_in_use(path: Path) -> bool:
    """Whether a program has the database open. If we replaced the file, its later writes would be lost."""
    try:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            if file.read(len(SQLITE_HEADER)) != SQLITE_HEADER:
                return False
        with path.open("r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, _LOCK_LENGTH, _LOCK_START, os.SEEK_SET)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False
