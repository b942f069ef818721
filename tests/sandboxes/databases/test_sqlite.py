import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from agent_tui_sandboxes.databases import sqlite
from agent_tui_sandboxes.databases.statements import Statement
from agent_tui_sandboxes.errors import SandboxError

NAME = "my app?#%.db"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture(params=["delete", "wal"])
def folder(request, tmp_path, monkeypatch):
    folder = tmp_path / "data"
    folder.mkdir()
    monkeypatch.chdir(folder)
    with closing(sqlite3.connect(NAME)) as connection:
        connection.executescript(
            f"PRAGMA synchronous = OFF; PRAGMA journal_mode = {request.param};"
            "CREATE TABLE t (id, name); INSERT INTO t VALUES (1, 'née'), (2, NULL);"
            "CREATE VIRTUAL TABLE notes USING fts5 (body); INSERT INTO notes VALUES ('red fox');"
        )
    return folder


def run(text, *parameters, **options):
    return sqlite.run(NAME, Statement(text, parameters, **options))


def refusal(text, *parameters, **options):
    with pytest.raises(SandboxError) as caught:
        run(text, *parameters, **options)
    return str(caught.value)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def application():
    """Another process, with a committed row that is still only in the log."""
    script = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]);"
        "db.executescript('PRAGMA journal_mode = wal; INSERT INTO t VALUES (3, 3)');"
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-S", "-c", script, NAME], **pipes) as process:
        assert process.stdout.readline()
        yield process


def test_a_read_gives_rows_and_leaves_the_folder_as_it_was(folder):
    before = contents(folder)
    assert run("SELECT * FROM t; -- all").splitlines() == [
        '["id", "name"]',
        '[1, "née"]',
        "[2, null]",
        "[2 rows]",
    ]
    assert run("SELECT id FROM t WHERE name = ?", "' OR 1 --") == '["id"]\n[0 rows]'
    assert '["b", "a"]' in run("SELECT $2, $1", "a", "b")
    assert '["b", "a"]' in run("SELECT ?2, ?1", "a", "b")
    assert "red fox" in run("SELECT * FROM notes WHERE notes MATCH ?", "fox")
    assert '"name"' in run("PRAGMA table_info(t)")
    assert '"name"' in run("SELECT * FROM pragma_table_info('t')")
    assert contents(folder) == before


def test_rows_in_the_log_are_seen_whether_the_application_runs_or_has_crashed(folder):
    with application() as process:
        before = contents(folder)
        assert "[3 rows]" in run("SELECT * FROM t")
        process.kill()
    assert "[3 rows]" in run("SELECT * FROM t")
    assert contents(folder) == before
    (folder / f"{NAME}-shm").unlink()
    before = contents(folder)
    assert "[3 rows]" in run("SELECT * FROM t")
    assert contents(folder) == before


@pytest.mark.parametrize("folder", ["wal"], indirect=True)
def test_a_read_without_locks_is_repeated_if_the_file_changes(folder, monkeypatch):
    execute = sqlite._execute

    def disturbed(*arguments):
        monkeypatch.setattr(sqlite, "_execute", execute)
        stale = execute(*arguments)
        with closing(sqlite3.connect(NAME)) as other:
            other.executescript("INSERT INTO t VALUES (3, zeroblob(9000))")
        return stale

    monkeypatch.setattr(sqlite, "_execute", disturbed)
    assert "[3 rows]" in run("SELECT id FROM t")


def test_a_read_can_change_nothing(folder):
    before = contents(folder)
    for text in ("DELETE FROM t", "WITH a AS (SELECT 1) UPDATE t SET id = 0", "CREATE TEMP TABLE u (a)"):
        assert "write=true" in refusal(text)
    for text in ("VACUUM", "PRAGMA query_only = 0", "PRAGMA user_version = 2", "PRAGMA wal_checkpoint"):
        assert "SQLite: " in refusal(text)
    assert contents(folder) == before


@pytest.mark.parametrize("write", [False, True])
def test_no_statement_reaches_another_file(folder, write):
    before = contents(folder)
    for text in (
        *("ATTACH 'other.db' AS o", "ATTACH 'other' || '.db' AS o", "VACUUM INTO 'other.db'"),
        *("SELECT load_extension('x')", "PRAGMA writable_schema = 1", "PRAGMA journal_mode = off"),
    ):
        assert "SQLite: " in refusal(text, write=write)
    for text in ("DELETE FROM t; SELECT 1", "SELECT 1; ; DROP TABLE t", "SELECT 1; nonsense", "-- nothing"):
        assert "one statement" in refusal(text, write=write)
    assert contents(folder) == before


@pytest.mark.parametrize("folder", ["wal"], indirect=True)
def test_a_log_that_is_a_link_is_not_followed(folder, tmp_path):
    with application() as process:
        process.kill()
    shutil.move(f"{NAME}-wal", tmp_path / "outside")
    (folder / f"{NAME}-wal").symlink_to(tmp_path / "outside")
    assert "unable to open" in refusal("SELECT * FROM t")


def test_rows_size_and_time_are_limited(folder):
    assert run(ENDLESS + "SELECT i FROM n", limit=2).endswith(
        "[2]\n[Stopped at the limit, after 2 rows. There are more.]"
    )
    wide = run(ENDLESS + "SELECT printf('%.9000c', ' '), zeroblob(99) FROM n")
    assert all(note in wide for note in ("(9,000 characters)", "(99 bytes)", "limit of 30,000 characters"))
    assert len(wide) < 31_000
    assert "took over 0.05 s" in refusal(
        ENDLESS + "INSERT INTO t SELECT i, i FROM n", seconds=0.05, write=True
    )
    assert "[2 rows]" in run("SELECT * FROM t")


def test_a_write_is_committed_whole_even_if_its_rows_are_cut(folder):
    assert run(
        ENDLESS + "INSERT INTO t SELECT i, ? FROM n LIMIT 5 RETURNING id", "x", write=True, limit=1
    ).endswith("Committed. 5 rows changed.")
    assert "Committed" in run("VACUUM", write=True)
    assert "[7 rows]" in run("SELECT * FROM t")
    assert list(contents(folder)) == [NAME]


def test_mistakes_are_explained(folder):
    assert "no such table: u" in refusal("SELECT * FROM u")
    assert "one parameter for each" in refusal("SELECT ?")
    (folder / NAME).write_text("Just some text. " * 20)
    assert "not SQLite" in refusal("SELECT * FROM t")
