"""One statement on a PostgreSQL server, over a connection of its own."""

import re
from contextlib import closing
from itertools import chain
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import TextLoader

from ..errors import SandboxError
from .postgres_functions import refuse_side_effects
from .statements import ONE_STATEMENT, READ_ONLY, Statement, rows_text, table
from .urls import passwords

_DEFAULTS = {"connect_timeout": 10, "application_name": "agent-tui"}
_AS_JSON = {"bool", "int2", "int4", "int8", "float4", "float8"}  # the rest is shown as the server writes it
# A read-only transaction still allows COPY TO PROGRAM, LOAD and DO. Comments nest, so none may hold /*.
_QUERY = re.compile(
    r"(?is)(?:[\s(;]|--[^\r\n]*+|/\*(?:(?!/\*|\*/).)*+\*/)*+(?:select|with|values|table|show|explain)\b"
)

Connection = psycopg.Connection[tuple[Any, ...]]


def run(url: str, statement: Statement) -> str:
    if not statement.write and not _QUERY.match(statement.text):
        raise SandboxError(f"Start with SELECT, WITH, VALUES, TABLE, SHOW or EXPLAIN. {READ_ONLY}")
    try:
        # Closing rolls back whatever is not committed.
        with closing(_connect(url)) as connection:
            return (_write if statement.write else _read)(connection, statement)
    except psycopg.errors.QueryCanceled as error:
        raise SandboxError(f"PostgreSQL: {error}. The limit was {statement.seconds:g} s.") from None
    except psycopg.errors.ReadOnlySqlTransaction as error:
        raise SandboxError(f"PostgreSQL: {error.diag.message_primary}. {READ_ONLY}") from None
    except psycopg.Error as error:
        if "multiple commands" in str(error):
            raise SandboxError(ONE_STATEMENT) from None
        raise SandboxError(f"PostgreSQL: {str(error)[:2000]}") from None


def _connect(url: str) -> Connection:
    options: dict[str, Any] = _DEFAULTS | _options(url) | {"client_encoding": "utf8"}
    connection: Connection = psycopg.connect(
        autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=None, **options
    )
    for kind in connection.adapters.types:
        for oid in (kind.array_oid,) if kind.name in _AS_JSON else (kind.oid, kind.array_oid):
            connection.adapters.register_loader(oid, TextLoader)
    return connection


def _options(url: str) -> dict[str, Any]:
    """libpq's own errors quote the URL, and quote as a host or a port what it misreads of a password."""
    try:
        options = conninfo_to_dict(url)
        if all(password in options.values() for password in passwords(url)[1::2]):
            return dict(options)
    except (psycopg.Error, UnicodeError):
        pass
    raise SandboxError(
        "The database's URL is not valid. The user should check its options, and write any @ / % or space "
        "in its password as %40 %2F %25 or %20."
    )


def _read(connection: Connection, statement: Statement) -> str:
    connection.execute("BEGIN READ ONLY")
    # This is also the transaction's first query, after which the server refuses to make it writable.
    _limit_time(connection, statement, is_local=True)
    refuse_side_effects(connection, statement.text)
    cursor = connection.cursor()
    # Streaming uses the extended protocol, in which the server takes only one statement.
    with closing(cursor.stream(statement.text, statement.parameters)) as rows:  # type: ignore[type-var]
        first = next(rows, None)
        text = "[0 rows]" if first is None else table(_columns(cursor), chain([first], rows), statement.limit)
    if _was_made_writable(connection):
        raise SandboxError(f"The statement reset the read-only transaction, and was rolled back. {READ_ONLY}")
    return text


def _was_made_writable(connection: Connection) -> bool:
    """Before version 16, a stored function can reset the setting. A read is never committed anyway."""
    if connection.info.transaction_status != psycopg.pq.TransactionStatus.INTRANS:
        return False  # cancelled at the row limit
    return connection.execute("SHOW transaction_read_only").fetchone() != ("on",)


def _write(connection: Connection, statement: Statement) -> str:
    _limit_time(connection, statement, is_local=False)
    with connection.pipeline():  # for the extended protocol, as above
        cursor = connection.execute(statement.text, statement.parameters)
    shown = [table(_columns(cursor), cursor, statement.limit)] if cursor.description else []
    changed = f" {rows_text(cursor.rowcount)} affected." if cursor.rowcount >= 0 else ""
    return "\n".join([*shown, f"Committed.{changed}"])


def _limit_time(connection: Connection, statement: Statement, is_local: bool) -> None:
    milliseconds = str(max(1, round(statement.seconds * 1000)))
    connection.execute("SELECT set_config('statement_timeout', $1, $2)", [milliseconds, is_local])


def _columns(cursor: psycopg.Cursor[Any]) -> list[str]:
    return [column.name for column in cursor.description or ()]
