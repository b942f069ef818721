"""Runs one statement on a SQLite file in the current folder.

No other file is opened, and a read creates none.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import apsw
import apsw.ext

from ..errors import SandboxError
from ..util import clock
from .statements import ONE_STATEMENT, READ_ONLY, Statement, rows_text, table

_VFS = "confined"
_WAL_VERSION = (18, b"\x02")  # where the header says that the database is in WAL mode, and how
_ATTEMPTS = 3
_LOCK_SECONDS = 5
# PRAGMAs that only read, whatever their argument.
_REPORTS = {
    *("table_info", "table_xinfo", "table_list", "index_info", "index_xinfo", "index_list"),
    *("foreign_key_list", "foreign_key_check", "integrity_check", "quick_check"),
    *("collation_list", "compile_options", "function_list", "module_list"),
}
# PRAGMAs that read when they have no argument, and write when they have one.
_STORED = {"user_version", "application_id"}
_VALUES = {
    *_STORED,
    *("schema_version", "data_version", "page_size", "page_count", "freelist_count"),
    *("encoding", "journal_mode", "auto_vacuum", "foreign_keys"),
}
_HINTS: dict[type[apsw.Error], str] = {
    apsw.AuthError: "ATTACH, VACUUM INTO, extensions and PRAGMAs that change settings are never allowed.",
    apsw.ReadOnlyError: READ_ONLY,
    apsw.BusyError: "Another program holds a lock on it. Try again later.",
    apsw.NotADBError: "It is encrypted, damaged or not SQLite.",
    apsw.BindingsError: "Give one parameter for each ?.",
}


def run(name: str, statement: Statement) -> str:
    deadline = clock.now() + statement.seconds
    try:
        for _ in range(_ATTEMPTS):
            with suppress(ChangedWhileReading), connect(name, statement.write) as connection:
                _restrict(connection, statement, deadline)
                return _execute(connection, statement)
    except apsw.InterruptError:
        raise SandboxError(f"The statement took over {statement.seconds:g} s, and was stopped.") from None
    except UnicodeDecodeError:
        raise SandboxError("A text value is not valid UTF-8. Select it with CAST(... AS BLOB).") from None
    except (apsw.Error, OverflowError, OSError) as error:
        raise SandboxError(f"SQLite: {str(error)[:1000]}. {_hint(error)}".strip()) from None
    raise SandboxError("The database kept changing while it was read. Try again.")


def _hint(error: Exception) -> str:
    if getattr(error, "extendedresult", None) == apsw.SQLITE_READONLY_ROLLBACK:
        return "A program crashed while writing to it. It recovers when it is next opened for writing."
    return next((hint for kind, hint in _HINTS.items() if isinstance(error, kind)), "")


def _restrict(connection: apsw.Connection, statement: Statement, deadline: float) -> None:
    connection.set_busy_timeout(round(min(_LOCK_SECONDS, statement.seconds) * 1000))
    connection.set_progress_handler(lambda: clock.now() > deadline, 10_000)
    connection.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
    connection.execute("PRAGMA temp_store = MEMORY")  # where the limit on memory holds
    connection.execute(f"PRAGMA query_only = {int(not statement.write)}")
    connection.authorizer = partial(_authorize, statement.write)


def _authorize(write: bool, action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == apsw.SQLITE_ATTACH:
        allowed = write and first == ""  # the nameless database in which VACUUM works
    elif action == apsw.SQLITE_PRAGMA:
        pragma = (first or "").lower()
        allowed = pragma in _REPORTS or (pragma in _VALUES if second is None else write and pragma in _STORED)
    else:
        allowed = not (action == apsw.SQLITE_FUNCTION and second == "load_extension")
    return apsw.SQLITE_OK if allowed else apsw.SQLITE_DENY


def _execute(connection: apsw.Connection, statement: Statement) -> str:
    details = apsw.ext.query_info(connection, statement.text)
    if not details.has_vdbe or _holds_statement(connection, details.query_remaining):
        raise SandboxError(ONE_STATEMENT)
    rows = connection.execute(details.first_query, _bindings(details, statement))
    shown = (
        [table([it[0] for it in details.description], rows, statement.limit)] if details.description else []
    )
    if not statement.write:
        return shown[0] if shown else "Done. The statement gives no rows."
    deque(rows, maxlen=0)  # it is committed once its last row has been taken
    return "\n".join([*shown, f"Committed. {rows_text(connection.changes())} changed."])


def _holds_statement(connection: apsw.Connection, rest: str | None) -> bool:
    """Whether the SQL in `rest` has more than comments and semicolons."""
    try:
        return bool(rest and apsw.ext.query_info(connection, rest).has_vdbe)
    except apsw.Error:
        return True


def _bindings(details: apsw.ext.QueryDetails, statement: Statement) -> Any:
    """Orders the parameters by number, since SQLite would fill `$2, $1` in the order of the text."""
    values = statement.parameters
    numbers = [int(name) for name in details.bindings_names if name and name.isdecimal()]
    is_numbered = (
        sorted(numbers) == list(range(1, len(values) + 1)) and len(numbers) == details.bindings_count
    )
    return [values[number - 1] for number in numbers] if is_numbered else list(values)


class ChangedWhileReading(Exception):
    """Another program wrote to a database that was being read without locks."""


class _OneDatabase(apsw.VFS):
    """A SQLite file layer that opens only one database, in the current folder.

    Names stay relative to that folder, which was checked when opened. SQLite itself follows no link to a
    file.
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
    """Opens the database. Raises `ChangedWhileReading` at the end if an unlocked read was disturbed."""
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
