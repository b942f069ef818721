"""Refuses the PostgreSQL functions that a read-only transaction does not hold back."""

import re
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
# Volatile only because their answers change. The transaction itself refuses `nextval`.
_HARMLESS = re.compile(
    r"(gen_)?random\w*|array_(sample|shuffle)|setseed|uuid\w+|gen_salt|pgp_\w+|clock_timestamp|timeofday"
    r"|(next|curr|last)val|current_query|lo_get|pgstat\w+|txid_status|pg_\w+_(size|version)"
    r"|pg_(sleep|stat_get_|get_|is_|last_|current_|control_|partition_|xact_)\w*"
    r"|pg_(blocking_pids|lock_status|sequence_last_value|jit_available)"
)


def refuse_side_effects(connection: psycopg.Connection[tuple[Any, ...]], text: str) -> None:
    """A name counts wherever it stands, so that no way of quoting or calling it has to be understood."""
    text = text.lower()
    if 'u&"' in text:
        raise SandboxError('Write the names out: a read cannot have U&"..." escapes in them.')
    for (name,) in connection.execute(_WITH_EFFECTS):
        if (
            name in text
            and not _HARMLESS.fullmatch(name)
            and re.search(rf"(?<![a-z_]){re.escape(name)}\b", text)
        ):
            raise SandboxError(
                f"{name} can act outside a read-only transaction, so nothing was run. If you mean only the "
                f"word, pass it as a parameter. {READ_ONLY}"
            )
