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
# Stored code, which may call those in turn, by the name that brings it in. A table brings its row policies.
# An operator or a cast can run without being written, so its name is empty, and every text has that.
# Of an extension, only the functions are searched: its views and operators are there to call its native code.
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
    for stored, kind, source in _stored_code(connection, text):
        # What EXECUTE runs is put together only then.
        if name := _first_named([*unsafe, "execute"] if kind == "procedural" else unsafe, source):
            user = f"A row policy of {stored}" if kind == "row policy" else stored or f"The {kind}"
            raise SandboxError(
                f"{user} uses {name}, which can act outside a read-only transaction, so nothing was run. "
                f"{READ_ONLY}"
            )


def _stored_code(connection: Connection, text: str) -> Iterator[tuple[str, str, str]]:
    """The code that the text brings in, and that which this brings in."""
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
