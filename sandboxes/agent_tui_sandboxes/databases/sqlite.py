"""One statement on a SQLite file of the current folder. SQLite itself refuses what is not allowed."""

from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

import apsw
import apsw.ext

from ..errors import SandboxError
from ..util import clock
from .sqlite_files import ChangedWhileReading, connect
from .statements import ONE_STATEMENT, READ_ONLY, Statement, rows_text, table

_ATTEMPTS = 3
_LOCK_SECONDS = 5
# These only report, whatever their argument.
_REPORTS = {
    *("table_info", "table_xinfo", "table_list", "index_info", "index_xinfo", "index_list"),
    *("foreign_key_list", "foreign_key_check", "integrity_check", "quick_check"),
    *("collation_list", "compile_options", "function_list", "module_list"),
}
# These report when they have no argument, and with one they change something.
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
    """Whether there is more than comments and semicolons."""
    try:
        return bool(rest and apsw.ext.query_info(connection, rest).has_vdbe)
    except apsw.Error:
        return True


def _bindings(details: apsw.ext.QueryDetails, statement: Statement) -> Any:
    """SQLite would fill `$2, $1` in the order of the text."""
    values = statement.parameters
    numbers = [int(name) for name in details.bindings_names if name and name.isdecimal()]
    is_numbered = (
        sorted(numbers) == list(range(1, len(values) + 1)) and len(numbers) == details.bindings_count
    )
    return [values[number - 1] for number in numbers] if is_numbered else list(values)
