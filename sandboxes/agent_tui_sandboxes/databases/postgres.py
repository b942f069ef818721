"""Runs one statement on PostgreSQL. A read also refuses functions that can act outside its transaction."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import TextLoader

from ..errors import SandboxError
from .statements import ONE_STATEMENT, READ_ONLY, Statement, rows_text, table
from .urls import passwords

# The functions that may have side effects, which the server marks as volatile. Code in SQL or PL/pgSQL is
# bound by the transaction; built-in and native code is not. The three named last are not marked, but run SQL
# from text.
_WITH_EFFECTS = """
    SELECT DISTINCT pg_catalog.lower(proname)
    FROM pg_catalog.pg_proc JOIN pg_catalog.pg_language language ON language.oid = prolang
    WHERE provolatile = 'v' AND (NOT lanpltrusted OR pronamespace = 'pg_catalog'::regnamespace)
            AND NOT 'internal'::regtype = ANY (proargtypes)
            AND NOT EXISTS (  -- a view of the same name, such as pg_stat_statements
                SELECT FROM pg_catalog.pg_class
                WHERE (relname, relnamespace, relkind) = (proname, pronamespace, 'v')
            )
        OR proname ~ '^(crosstab[0-9]?|connectby|xpath_table)$'
"""
# Stored code that may call those functions, by the name through which a statement uses it. A table's name
# stands for its row policies. Operators and casts can run without being named, so their name is empty and
# always matches. Of an extension, only functions are searched: its views and operators exist to call its
# native code.
_STORED = """
    SELECT pg_catalog.lower(name), kind, pg_catalog.lower(source) FROM (
        SELECT oid, relnamespace, relname, 'view', pg_catalog.pg_get_viewdef(oid)
        FROM pg_catalog.pg_class WHERE relkind = 'v' AND pg_catalog.strpos($1, pg_catalog.lower(relname)) > 0
        UNION ALL
        SELECT 0, pronamespace, proname, CASE lanname WHEN 'sql' THEN 'function' ELSE 'procedural' END,
            pg_catalog.pg_get_functiondef(code.oid)
        FROM pg_catalog.pg_proc code JOIN pg_catalog.pg_language language ON language.oid = prolang
        WHERE lanpltrusted AND prokind IN ('f', 'p') AND prorettype <> 'trigger'::regtype
            AND pg_catalog.strpos($1, pg_catalog.lower(proname)) > 0
        UNION ALL
        SELECT 0, relnamespace, relname, 'row policy', pg_catalog.pg_get_expr(polqual, polrelid)
        FROM pg_catalog.pg_policy JOIN pg_catalog.pg_class owner ON owner.oid = polrelid
        WHERE polcmd IN ('r', '*') AND pg_catalog.strpos($1, pg_catalog.lower(relname)) > 0
            AND relrowsecurity
        UNION ALL
        SELECT 0, typnamespace, typname, 'domain', pg_catalog.pg_get_constraintdef(rule.oid)
        FROM pg_catalog.pg_constraint rule JOIN pg_catalog.pg_type domain ON domain.oid = contypid
        UNION ALL
        SELECT code.oid, pronamespace, proname, 'aggregate', pg_catalog.concat_ws(
            ' ', aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn)
        FROM pg_catalog.pg_aggregate JOIN pg_catalog.pg_proc code ON code.oid = aggfnoid
        UNION ALL
        SELECT oid, oprnamespace, '', 'operator ' || oprname, oprcode::text FROM pg_catalog.pg_operator
        UNION ALL
        SELECT oid, 0, '', 'cast to ' || casttarget::regtype, castfunc::regproc::text
        FROM pg_catalog.pg_cast WHERE oid >= 16384  -- lower ones are built in
    ) stored (id, namespace, name, kind, source)
    WHERE namespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
        AND pg_catalog.strpos($1, pg_catalog.lower(name)) > 0 AND source IS NOT NULL
        AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE objid = id AND deptype = 'e')
"""
# Volatile only because their answers change. The transaction itself refuses `nextval`.
_HARMLESS = re.compile(
    r"(gen_)?random\w*|array_(sample|shuffle)|setseed|uuid\w+|gen_salt|pgp_\w+|clock_timestamp|timeofday"
    r"|(next|curr|last)val|current_query|lo_get|pgstat\w+|txid_status|pg_\w+_(size|version)"
    r"|pg_(sleep|stat_get_|get_|is_|last_|current_|control_|partition_|xact_)\w*"
    r"|pg_(blocking_pids|lock_status|sequence_last_value|jit_available)"
)
Connection = psycopg.Connection[tuple[Any, ...]]
_DEFAULTS = {"connect_timeout": 10, "application_name": "agent-tui"}
_AS_JSON = {"bool", "int2", "int4", "int8", "float4", "float8"}  # the rest is shown as the server writes it
# A read-only transaction still allows COPY TO PROGRAM, LOAD and DO. Comments nest, so none may hold /*.
_QUERY = re.compile(
    r"(?is)(?:[\s(;]|--[^\r\n]*+|/\*(?:(?!/\*|\*/).)*+\*/)*+(?:select|with|values|table|show|explain)\b"
)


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
    """Parses the URL. libpq's errors are dropped, since they can quote the URL or a misread password."""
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
    """Whether the statement turned its read-only transaction into a writable one.

    Before PostgreSQL 16, a stored function can do that. A read is never committed anyway.
    """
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


def refuse_side_effects(connection: Connection, text: str) -> None:
    """Raises if the statement may call an unsafe function.

    A name counts anywhere in the text, even quoted.
    """
    text = text.lower()
    if 'u&"' in text:
        raise SandboxError('Write the names out: a read cannot have U&"..." escapes in them.')
    unsafe = [name for (name,) in connection.execute(_WITH_EFFECTS) if not _HARMLESS.fullmatch(name)]
    if name := _first_named(unsafe, text):
        raise SandboxError(
            f"{name} can act outside a read-only transaction, so nothing was run. If you mean only the "
            f"word, pass it as a parameter. {READ_ONLY}"
        )
    for stored, kind, source in _stored_code(connection, text):
        # EXECUTE builds its SQL at run time, so that cannot be checked.
        if name := _first_named([*unsafe, "execute"] if kind == "procedural" else unsafe, source):
            user = f"A row policy of {stored}" if kind == "row policy" else stored or f"The {kind}"
            raise SandboxError(
                f"{user} uses {name}, which can act outside a read-only transaction, so nothing was run. "
                f"{READ_ONLY}"
            )


def _stored_code(connection: Connection, text: str) -> Iterator[tuple[str, str, str]]:
    """Yields the name, kind and source of the views, functions and such that the SQL may use at any depth."""
    seen = set()
    texts = [text]
    while texts:
        text = texts.pop()
        for name, kind, source in connection.execute(_STORED, [text]).fetchall():
            if (name, source) not in seen and (not name or _first_named([name], text)):
                seen.add((name, source))
                texts.append(source)
                yield name, kind, source


def _first_named(names: Iterable[str], text: str) -> str | None:
    found = (name for name in names if name in text)
    return next((name for name in found if re.search(rf"(?<![a-z_]){re.escape(name)}(?!\w)", text)), None)
