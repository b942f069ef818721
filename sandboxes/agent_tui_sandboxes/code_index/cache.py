"""The index's SQLite file. It can always be rebuilt, and a project's sessions share it.

Facts are stored by the hash of a file's content, so moving a file or switching back to a branch parses
nothing. No line of code is stored, only names and single words.
"""

import hashlib
import string
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from .extraction import Alias, Facts, Symbol
from .languages import QUERY_FOLDER

DAMAGE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError)
KEPT_DAYS = 7  # for a content that no file has any more
_REVISION = 1  # raise it when extraction changes although the queries do not
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (root, name, stamp, content, PRIMARY KEY (root, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY AUTOINCREMENT, digest UNIQUE, generated, day);
CREATE TABLE IF NOT EXISTS texts (content INTEGER PRIMARY KEY, words, prose);
CREATE TABLE IF NOT EXISTS symbols (content, name COLLATE NOCASE, kind, owner, depth, line, first, last);
CREATE INDEX IF NOT EXISTS symbols_by_name ON symbols (name);
CREATE INDEX IF NOT EXISTS symbols_by_content ON symbols (content);
CREATE TABLE IF NOT EXISTS aliases (content, last, name, target, module, line, owner);
CREATE INDEX IF NOT EXISTS aliases_by_name ON aliases (name);
CREATE INDEX IF NOT EXISTS aliases_by_last ON aliases (last);
CREATE INDEX IF NOT EXISTS aliases_by_content ON aliases (content);
CREATE VIRTUAL TABLE IF NOT EXISTS uses USING fts5 (
    words, content='', contentless_delete=1, detail=none, tokenize="ascii tokenchars '_'"
);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY AUTOINCREMENT, content, name, first, last);
CREATE INDEX IF NOT EXISTS passages_by_content ON passages (content);
CREATE VIRTUAL TABLE IF NOT EXISTS passage_words USING fts5 (
    name, body, content='', contentless_delete=1, tokenize='porter unicode61'
);
"""
_EXPIRED = "(SELECT id FROM contents WHERE day < :oldest)"
_PRUNE = f"""
UPDATE contents SET day = :today WHERE day != :today AND id IN (SELECT content FROM files);
DELETE FROM passage_words WHERE rowid IN (SELECT id FROM passages WHERE content IN {_EXPIRED});
DELETE FROM passages WHERE content IN {_EXPIRED};
DELETE FROM uses WHERE rowid IN {_EXPIRED};
DELETE FROM symbols WHERE content IN {_EXPIRED};
DELETE FROM aliases WHERE content IN {_EXPIRED};
DELETE FROM texts WHERE content IN {_EXPIRED};
DELETE FROM contents WHERE day < :oldest;
"""
# FTS5 ignores the case of ASCII letters, which code does not. So capitals are stored as other characters.
_CAPITALS = bytes.maketrans(string.ascii_uppercase.encode(), bytes(range(0xC0, 0xDA)))


class Entry(NamedTuple):
    """An indexed file: a stamp that changes when the file does, and the id of its content."""

    stamp: str
    content: int | None  # None for a file that is not worth parsing


class Parsed(NamedTuple):
    """The result of parsing a file, ready to be added to the cache."""

    digest: bytes
    is_generated: bool
    facts: Facts


class Cache:
    """Reads and writes the index's database, which is created on first use. Thread-safe."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"index-{_version()}.db"
        self._lock = threading.RLock()
        self._connection: apsw.Connection | None = None

    def sibling(self, name: str) -> Path:
        """The path for a database that is derived from the index, and is discarded with it."""
        return self.path.with_name(f"{name}-{_version()}.db")

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._connect().execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[apsw.Connection]:
        with self._lock, self._connect() as connection:
            yield connection

    def files(self, root: Path) -> dict[str, Entry]:
        rows = self.rows("SELECT name, stamp, content FROM files WHERE root = ?", bytes(root))
        return {name: Entry(stamp, content) for name, stamp, content in rows}

    def set_files(self, root: Path, entries: Mapping[str, Entry], gone: Iterable[str] = ()) -> None:
        key = bytes(root)
        with self.writing() as db:
            db.executemany("DELETE FROM files WHERE root = ? AND name = ?", ((key, name) for name in gone))
            rows = ((key, name, *entry) for name, entry in entries.items())
            db.executemany("REPLACE INTO files VALUES (?, ?, ?, ?)", rows)

    def content_of(self, digest: bytes) -> int | None:
        return next((row[0] for row in self.rows("SELECT id FROM contents WHERE digest = ?", digest)), None)

    def add(self, batch: Sequence[Parsed]) -> list[int]:
        with self.writing() as db:
            return [self.content_of(parsed.digest) or _insert(db, parsed) for parsed in batch]

    def symbols(self, condition: str, *values: Any) -> list[tuple[int, Symbol]]:
        rows = self.rows(f"SELECT * FROM symbols WHERE {condition}", *values)
        return [(row[0], Symbol(*row[1:])) for row in rows]

    def aliases(self, condition: str, *values: Any) -> list[tuple[int, Alias]]:
        """The aliases that meet a SQL condition, with their content ids. `last` is a target's last part."""
        rows = self.rows(f"SELECT * FROM aliases WHERE {condition}", *values)
        return [(row[0], Alias(*row[2:])) for row in rows]

    def users(self, words: Sequence[str]) -> list[int]:
        """The ids of the contents that have all of these words in their code."""
        query = _keeping_case(" ".join(f'"{word}"' for word in words))
        return [row[0] for row in self.rows("SELECT rowid FROM uses(?)", query)] if words else []

    def generated(self) -> set[int]:
        return {row[0] for row in self.rows("SELECT id FROM contents WHERE generated")}

    def prune(self) -> None:
        with self.writing() as db:
            for (root,) in self.rows("SELECT DISTINCT root FROM files"):
                if not Path(root.decode(errors="surrogateescape")).is_dir():
                    db.execute("DELETE FROM files WHERE root = ?", (root,))
            db.execute(_PRUNE, {"today": _today(), "oldest": _today() - KEPT_DAYS})

    def discard(self) -> None:
        """Deletes the database, its other versions and its siblings."""
        with self._lock:
            self.close()
            for path in self.path.parent.glob("*.db*"):
                path.unlink(missing_ok=True)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close(force=True)
            self._connection = None

    def _connect(self) -> apsw.Connection:
        if self._connection is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in self.path.parent.glob("*.db*"):
                if _version() not in path.name:
                    path.unlink(missing_ok=True)
            self.path.touch(mode=0o600)
            self._connection = _open(self.path)
        return self._connection


def _open(path: Path) -> apsw.Connection:
    connection = apsw.Connection(str(path))
    connection.set_busy_timeout(20_000)
    connection.transaction_mode = "IMMEDIATE"
    connection.pragma("synchronous", "NORMAL")
    # If two sessions create the file at once, one gets BusyError without waiting. The other sets the mode.
    try:
        connection.pragma("journal_mode", "WAL")
    except apsw.BusyError:
        time.sleep(0.1)
    with connection:
        connection.execute(_SCHEMA)
    return connection


def _insert(db: apsw.Connection, parsed: Parsed) -> int:
    symbols, words, prose, aliases = parsed.facts
    db.execute("INSERT INTO contents VALUES (NULL, ?, ?, ?)", (parsed.digest, parsed.is_generated, _today()))
    content = db.last_insert_rowid()
    db.execute("INSERT INTO texts VALUES (?, ?, ?)", (content, words, prose))
    db.execute("INSERT INTO uses (rowid, words) VALUES (?, ?)", (content, _keeping_case(words)))
    db.executemany("INSERT INTO symbols VALUES (?, ?, ?, ?, ?, ?, ?, ?)", ((content, *it) for it in symbols))
    rows = ((content, it.target.rpartition(".")[2], *it) for it in aliases)
    db.executemany("INSERT INTO aliases VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    return content


def _keeping_case(text: str) -> str:
    return text.encode().translate(_CAPITALS).decode("latin-1")


def _today() -> int:
    return int(time.time() // 86_400)


@cache
def _version() -> str:
    queries = "".join(path.read_text() for path in sorted(QUERY_FOLDER.glob("*.scm")))
    return hashlib.sha256(f"{_REVISION}{_SCHEMA}{queries}".encode()).hexdigest()[:12]
