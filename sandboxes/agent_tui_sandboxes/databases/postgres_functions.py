"""Refuses the PostgreSQL functions that a read-only transaction does not hold back."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import psycopg

from ..errors import SandboxError
from .statements import READ_ONLY

# The server marks as volatile whatever may have an effect. Code in SQL or PL/pgSQL is bound by the
# transaction; built-in and native code is not. The three named last are not marked, but run SQL from text.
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
# The database's own views and functions, which may call those in turn. An extension's are its makers' word.
_STORED = """
    SELECT pg_catalog.lower(name), pg_catalog.lower(source), is_procedural FROM (
        SELECT oid, relnamespace, relname, pg_catalog.pg_get_viewdef(oid), false
        FROM pg_catalog.pg_class WHERE relkind = 'v' AND pg_catalog.strpos($1, pg_catalog.lower(relname)) > 0
        UNION ALL
        SELECT code.oid, pronamespace, proname, pg_catalog.pg_get_functiondef(code.oid), lanname <> 'sql'
        FROM pg_catalog.pg_proc code JOIN pg_catalog.pg_language language ON language.oid = prolang
        WHERE lanpltrusted AND prokind IN ('f', 'p') AND prorettype <> 'trigger'::regtype
            AND pg_catalog.strpos($1, pg_catalog.lower(proname)) > 0
    ) stored (id, namespace, name, source, is_procedural)
    WHERE namespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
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


def refuse_side_effects(connection: Connection, text: str) -> None:
    """A name counts wherever it stands, so that no way of quoting or calling it has to be understood."""
    text = text.lower()
    if 'u&"' in text:
        raise SandboxError('Write the names out: a read cannot have U&"..." escapes in them.')
    unsafe = [name for (name,) in connection.execute(_WITH_EFFECTS) if not _HARMLESS.fullmatch(name)]
    if name := _first_named(unsafe, text):
        raise SandboxError(
            f"{name} can act outside a read-only transaction, so nothing was run. If you mean only the "
            f"word, pass it as a parameter. {READ_ONLY}"
        )
    for stored, source, is_procedural in _stored_code(connection, text):
        # What EXECUTE runs is put together only then.
        if name := _first_named([*unsafe, "execute"] if is_procedural else unsafe, source):
            raise SandboxError(
                f"{stored} uses {name}, which can act outside a read-only transaction, so nothing was run. "
                f"{READ_ONLY}"
            )


def _stored_code(connection: Connection, text: str) -> Iterator[tuple[str, str, bool]]:
    """The views and functions that the text names, and those that they name."""
    seen = set()
    texts = [text]
    while texts:
        text = texts.pop()
        for name, source, is_procedural in connection.execute(_STORED, [text]).fetchall():
            if (name, source) not in seen and _first_named([name], text):
                seen.add((name, source))
                texts.append(source)
                yield name, source, is_procedural


def _first_named(names: Iterable[str], text: str) -> str | None:
    found = (name for name in names if name in text)
    return next((name for name in found if re.search(rf"(?<![a-z_]){re.escape(name)}(?!\w)", text)), None)
