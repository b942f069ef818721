import asyncio
import sys
from contextlib import suppress

import psycopg
import pytest

from agent_tui.models.scripted import call
from agent_tui_sandboxes import databases
from agent_tui_sandboxes.databases import postgres, query
from agent_tui_sandboxes.databases.postgres import refuse_side_effects
from agent_tui_sandboxes.databases.statements import Statement
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sessions.events import ToolFinished
from agent_tui_sessions.records import Answer
from tests.support.engines import logged, next_approval, opened, until
from tests.support.postgres import PASSWORD


class Server:
    def __init__(self, url, connection):
        self.url = url
        self.connection = connection

    def run(self, text, *parameters, **options):
        return postgres.run(self.url, Statement(text, parameters, **options))

    def refusal(self, text, *parameters, **options):
        with pytest.raises(SandboxError) as caught:
            self.run(text, *parameters, **options)
        return str(caught.value)

    def count(self, source="t"):
        return self.connection.execute(f"SELECT count(*) FROM {source}").fetchone()[0]


@pytest.fixture
def server(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id serial, name text);"
            "INSERT INTO t (name) VALUES ('née'), (NULL);"
            "CREATE OR REPLACE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM t'"
        )
        yield Server(postgres_url, connection)


def test_parameters_are_bound_and_values_are_exact(server):
    assert (
        server.run("SELECT * FROM t WHERE name LIKE 'n%' AND id = $1", 1)
        == '["id", "name"]\n[1, "née"]\n[1 row]'
    )
    assert server.run("/* a */ -- b\n(SELECT * FROM t WHERE name = $1);", "' OR true --") == "[0 rows]"
    odd = "SELECT 1.10, 'infinity'::date, ARRAY[1], '{\"a\": 1}'::jsonb, '\\x01'::bytea, true, NULL, 'NULL'"
    assert r'["1.10", "infinity", "{1}", "{\"a\": 1}", "\\x01", true, null, "NULL"]' in server.run(odd)
    assert "Seq Scan" in server.run("EXPLAIN SELECT * FROM t")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone", "read-only transaction"),
        ("EXPLAIN ANALYZE DELETE FROM t", "read-only transaction"),
        ("SELECT wipe()", "read-only transaction"),
        ("SELECT nextval('t_id_seq')", "read-only transaction"),
        ("SELECT set_config('transaction_read_only', 'off', true), wipe()", "outside a read-only"),
        ("SELECT pg_catalog.SET_CONFIG/**/('transaction_read_only', NULL, true)", "outside a read-only"),
        ('SELECT U&"set\\005fconfig"(NULL, NULL, true)', "Write the names out"),
        ("SELECT query_to_xml('SELECT set' || '_config(NULL, NULL, true)', true, true, '')", "query_to_xml"),
        ("SELECT (pg_backend_pid()).pg_terminate_backend", "pg_terminate_backend"),
        ("SELECT lo_export(1, 'copy'), 1", "lo_export"),
        ("SELECT \"pg_read_file\"('PG_VERSION')", "pg_read_file"),
        ("SELECT pg_stat_reset()", "pg_stat_reset"),
        ("SELECT 1; COMMIT; DELETE FROM t", "one statement"),
        ("DELETE FROM t", "write=true"),
        ("COPY t TO PROGRAM 'true'", "Start with SELECT"),
        ("/* /* */ SELECT */ COPY t TO PROGRAM 'true'", "Start with SELECT"),
    ],
)
def test_a_read_cannot_write_even_as_a_superuser(server, text, why):
    assert why in server.refusal(text)
    assert server.count() == 2


def test_a_stored_function_that_resets_the_transaction_is_refused_and_rolled_back(server):
    body = "SELECT set_config('transaction_read_only', NULL, true); SELECT wipe()"
    server.connection.execute(f"CREATE OR REPLACE FUNCTION unlock() RETURNS void LANGUAGE sql AS $${body}$$")
    assert "transaction" in server.refusal("SELECT unlock()")
    assert server.count() == 2


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("SELECT * FROM outer_view", "renumber uses setval"),
        ("SELECT * FROM kick", "kick uses pg_terminate_backend"),
        ("SELECT run_text('SELECT set' || '_config(NULL, NULL, true)')", "run_text uses execute"),
    ],
)
def test_stored_views_and_functions_are_searched_too(server, text, why):
    server.connection.execute(
        "CREATE OR REPLACE FUNCTION renumber() RETURNS bigint LANGUAGE plpgsql"
        " AS $$BEGIN RETURN setval('t_id_seq', 1); END$$;"
        "CREATE OR REPLACE VIEW inner_view AS SELECT renumber();"
        "CREATE OR REPLACE VIEW outer_view AS SELECT * FROM inner_view;"
        "CREATE OR REPLACE VIEW kick AS SELECT pg_terminate_backend(0);"
        "CREATE OR REPLACE FUNCTION run_text(text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE $1; END';"
        "CREATE OR REPLACE VIEW kick_off AS SELECT now(), random()"
    )
    assert why in server.refusal(text)
    assert "[1 row]" in server.run("SELECT * FROM kick_off")


def test_functions_that_only_report_are_allowed(server):
    reports = (
        "random(), clock_timestamp(), pg_total_relation_size('t'), pg_size_pretty(1.0), pg_is_in_recovery()"
    )
    assert "[1 row]" in server.run(f"SELECT {reports}, gen_random_uuid(), 'nextval(' AS system")
    assert "rows]" in server.run("SELECT * FROM pg_locks, pg_stat_activity, pg_hba_file_rules LIMIT 2")
    assert "[1 row]" in server.run("SELECT proname FROM pg_proc WHERE proname = $1", "set_config")


def test_rows_and_time_are_limited(server):
    assert "after 3 rows" in server.run("SELECT generate_series(1, 10000000000)", limit=3)
    slow = "SELECT pg_sleep(600)"
    assert "statement timeout" in server.refusal(slow, seconds=0.1)


def test_a_write_is_one_statement_and_is_committed(server):
    insert = "INSERT INTO t (name) SELECT $1::text FROM generate_series(1, 5) RETURNING id"
    assert server.run(insert, "x", write=True, limit=1).endswith("Committed. 5 rows affected.")
    assert server.run("VACUUM t", write=True) == "Committed."
    assert "one statement" in server.refusal("DELETE FROM t; SELECT 1", write=True)
    assert server.count() == 7


async def test_cancelling_stops_the_query_on_the_server(server):
    sleeping = "pg_stat_activity WHERE wait_event = 'PgSleep'"
    task = asyncio.create_task(
        query.query_postgres(server.url, Statement("SELECT pg_sleep(600)", seconds=300))
    )
    await until(lambda: server.count(sleeping))
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    await until(lambda: not server.count(sleeping))


@pytest.mark.parametrize("password", ["wrong-Xq7", "Xq7@Xq7", "Xq7/Xq7", "Xq7%zz"])
def test_no_error_shows_any_of_the_password(server, password):
    server.url = f"postgresql://boss:{password}@{server.url.partition('@')[2]}"
    message = server.refusal("SELECT 1")
    assert "Xq7" not in message
    assert "password" in message


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, postgres.__name__)
    monkeypatch.delattr(databases, "postgres")
    with pytest.raises(SandboxError, match=r"agent-tui\[postgres\]"):
        query._on_postgres({}, b"")


async def test_the_agent_writes_once_approved_and_never_sees_the_password(server, repo, monkeypatch):
    monkeypatch.setenv("SHOP_URL", server.url.replace("postgresql:", "postgresql+psycopg:"))
    repo.write({"notes.txt": f"It is {PASSWORD}"})
    replies = [
        call("read_file", path="notes.txt"),
        call("sql", database="shop", query="DELETE FROM t", write=True),
    ]
    async with opened(
        repo, replies, mode="auto", databases={"shop": {"url": "${SHOP_URL}", "write": True}}
    ) as engine:
        engine.send("Empty it.")
        request = await next_approval(engine)
        assert server.count() == 2
        engine.decide(request.seq, Answer(approved=True))
        await engine.wait()
    assert logged(engine, ToolFinished)[-1].text == "Committed. 2 rows affected."
    assert server.count() == 0
    assert PASSWORD[:9] not in repr([engine.state.log, engine.model.requests, engine.settings])


CANCEL = "CREATE FUNCTION cancel(int, int) RETURNS bool LANGUAGE sql AS 'SELECT pg_cancel_backend(0)';"


@pytest.mark.parametrize(
    ("setup", "text"),
    [
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (cancel(id, 1))", "TABLE t"),
        ("CREATE OPERATOR === (LEFTARG = int, RIGHTARG = int, FUNCTION = cancel)", "SELECT 1===1"),
        ("CREATE DOMAIN checked AS int CHECK (cancel(VALUE, 1))", "SELECT 1::checked"),
        (
            "CREATE FUNCTION step(int, int) RETURNS int LANGUAGE sql AS 'SELECT cancel(1, 1)::int';"
            "CREATE AGGREGATE total(int) (SFUNC = step, STYPE = int)",
            "SELECT total(1)",
        ),
        (
            "CREATE FUNCTION truth(date) RETURNS bool LANGUAGE sql AS 'SELECT cancel(1, 1)';"
            "CREATE CAST (date AS bool) WITH FUNCTION truth AS IMPLICIT",
            "SELECT 1 WHERE current_date",
        ),
        ("ALTER EXTENSION plpgsql ADD FUNCTION cancel", "SELECT cancel(1, 1)"),
    ],
)
def test_code_that_runs_without_being_named_is_searched_too(server, setup, text):
    with server.connection.transaction(force_rollback=True):
        server.connection.execute(f"{CANCEL} {setup}")
        server.connection.cursor_factory = psycopg.RawCursor
        with pytest.raises(SandboxError, match="cancel uses pg_cancel_backend"):
            refuse_side_effects(server.connection, text)


def test_a_harmless_row_policy_and_operator_are_allowed(server):
    server.connection.execute(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (name = current_user);"
        "CREATE OPERATOR <+> (LEFTARG = int, RIGHTARG = int, FUNCTION = int4pl)"
    )
    assert "[3]" in server.run("SELECT id <+> 1 FROM t")
    server.connection.execute("DROP OPERATOR <+> (int, int)")
