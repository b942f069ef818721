import sqlite3
from contextlib import closing

import pytest

from agent_tui.config.loader import format_value, load_config
from agent_tui.history.undo import History
from agent_tui.models.scripted import call
from agent_tui_sessions.events import ToolFinished
from agent_tui_sessions.records import Answer
from tests.support.engines import logged, next_approval, opened, run_turn, together, until

GRANTED = {"app": {"url": "sqlite:///app.db", "write": True}}


def execute(path, text):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(text).fetchall()


def make(path):
    execute(path, "CREATE TABLE t AS SELECT 'kept' AS name")
    return path


def read(database):
    return call("sql", database=database, query="SELECT * FROM t")


def write(database):
    return call("sql", database=database, query="UPDATE t SET name = ?", parameters=["new"], write=True)


async def results(repo, *calls, **settings):
    engine = await run_turn(repo, [together(*calls)], **settings)
    return [it.text for it in sorted(logged(engine, ToolFinished), key=lambda it: it.step)]


async def test_a_read_needs_no_approval_and_obeys_confinement(repo, tmp_path):
    outside = make(tmp_path / "outside.db")
    make(repo.path / "app.db")
    make(repo.path / "private.db")
    (repo.path / "link.db").symlink_to(outside)
    databases = {"far": f"sqlite:///{outside}", "linked": "sqlite:///link.db", "unset": "${NO_SUCH_URL}"}
    expected = {
        "app.db": '["kept"]',
        "far": '["kept"]',
        str(outside): "outside the workspace",
        "link.db": "outside the workspace",
        "linked": "outside the workspace",
        "private.db": "hidden",
        "unset": "NO_SUCH_URL, which the user has not set",
        "typo": "far (SQLite, read-only)",
        "postgresql:///own": "only by a name",
    }
    texts = await results(
        repo, *map(read, expected), mode="plan", databases=databases, deny=["read(private.db)"]
    )
    for text, wanted in zip(texts, expected.values(), strict=True):
        assert wanted in text
    assert not repo.has("typo")


@pytest.mark.parametrize(
    ("database", "settings", "why"),
    [
        ("app.db", {}, "write = true"),
        ("app", {"databases": {"app": "sqlite:///app.db"}}, "write = true"),
        ("app", {"mode": "plan"}, "plan mode"),
        ("app", {"sandbox_profile": "read-only"}, "read-only agent"),
        ("app", {"deny": ["write(*.db)"]}, "write(*.db)"),
        ("app", {"allow": ["sql"], "on_ask": "deny", "batch": True}, "needs a person's approval"),
    ],
)
async def test_a_write_is_refused_unless_everything_allows_it(repo, database, settings, why):
    path = make(repo.path / "app.db")
    (text,) = await results(repo, write(database), **{"databases": GRANTED} | settings)
    assert why in text
    assert execute(path, "SELECT * FROM t") == [("kept",)]


async def test_a_granted_write_asks_even_in_auto_mode_and_can_be_undone(repo):
    repo.commit({".gitignore": "*.db*\n"})
    path = make(repo.path / "app.db")
    async with opened(repo, [write("app")], mode="auto", databases=GRANTED) as engine:
        engine.send("Rename it.")
        request = await next_approval(engine)
        assert 'UPDATE t SET name = ?\n-- parameters: ["new"]' in request.text
        assert "statement that writes" in request.why
        engine.decide(request.seq, Answer(approved=True))
        await engine.wait()
        assert execute(path, "SELECT * FROM t") == [("new",)]
        history = History(engine.parts.journal, engine.checkpoints)
        await history.apply(await history.plan_undo())
    assert execute(path, "SELECT * FROM t") == [("kept",)]


async def test_a_cancelled_write_is_rolled_back(repo):
    path = make(repo.path / "app.db")
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
    query = endless + "INSERT INTO t SELECT i FROM n WHERE i = 1"
    replies = [call("sql", database="app", query=query, write=True, timeout=300)]
    async with opened(repo, replies, databases=GRANTED) as engine:
        engine.send("Fill it.")
        engine.decide((await next_approval(engine)).seq, Answer(approved=True))
        await until(lambda: repo.has("app.db-journal"))
        engine.cancel()
        await engine.wait()
    assert logged(engine, ToolFinished)[0].outcome == "cancelled"
    assert not repo.has("app.db-journal")
    assert execute(path, "SELECT * FROM t") == [("kept",)]


@pytest.mark.parametrize(
    "url", ["postgres://u:Xq7@db/a", "postgres://u:Xq7@Xq7/Xq7@db/a", "postgres://db/a?password=Xq7&user=u"]
)
def test_settings_are_shown_without_the_password(repo, url):
    shown = format_value(load_config(repo.path, {"databases": {"shop": url}}).settings.databases)
    assert "Xq7" not in shown
    assert "db/a" in shown
