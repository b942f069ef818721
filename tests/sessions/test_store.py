import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agent_tui_sessions.errors import SessionError, StoreError
from agent_tui_sessions.events import UserMessage
from agent_tui_sessions.migrations import FORMAT_VERSION
from agent_tui_sessions.sqlite import SqliteStore
from agent_tui_sessions.store import SessionInfo
from tests.support.logs import files_under, open_log, turn, write_log


def test_its_files_are_private(tmp_path):
    with closing(SqliteStore(tmp_path / "data")) as store:
        write_log(store, turn("Hello"))
        paths = [store.folder, *store.folder.rglob("*")]
        assert store.folder / "sessions.db-wal" in paths
        assert [path.name for path in paths if path.stat().st_mode & 0o077] == []


def test_a_newer_format_is_refused_untouched(home):
    SqliteStore(home).close()
    with closing(sqlite3.connect(home / "sessions.db")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = files_under(home)
    with pytest.raises(StoreError, match="Upgrade agent-tui"):
        SqliteStore(home)
    assert files_under(home) == before


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 500, lambda data: data[:5000]])
def test_a_damaged_file_is_refused_untouched(home, damage):
    SqliteStore(home).close()
    path = home / "sessions.db"
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    with pytest.raises(StoreError, match="sessions restore"), closing(SqliteStore(home)) as store:
        store.sessions()
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    "sql", ["UPDATE events SET body = '{}' WHERE seq = 2", "DELETE FROM events WHERE seq = 2"]
)
def test_a_damaged_log_is_not_read_in_part(store, sql):
    info = write_log(store, turn("Hello"))
    store.db.execute(sql)
    with pytest.raises(StoreError, match="damaged"):
        store.events(info.id)


def test_a_full_disk_loses_nothing_and_publishes_nothing(store):
    journal = open_log(store, turn("Hello"))
    published = []
    journal.listeners.append(published.append)
    store.db.execute("PRAGMA max_page_count = 1")  # raised to the present size
    with pytest.raises(StoreError, match="Free some disk space"):
        journal.append(UserMessage(text="word " * 100_000))
    assert (published, journal.state.seq, store.find(journal.id).status) == ([], 5, "done")
    store.db.execute("PRAGMA max_page_count = 100000")
    assert journal.append(UserMessage(text="Again")).seq == len(store.events(journal.id)) == 6
    journal.close()


def test_eight_processes_start_on_an_empty_store(home):
    code = (
        "import pathlib, sys\n"
        "from agent_tui_sessions import events, journal, sqlite\n"
        "print(flush=True); sys.stdin.read()\n"
        "shared = sqlite.SqliteStore(pathlib.Path(sys.argv[1]))\n"
        "log = journal.Journal.create(shared, shared.project_at(pathlib.Path('/project')))\n"
        "for n in range(10): log.append(events.UserMessage(text=str(n)))"
    )
    command = [sys.executable, "-c", code, home / "new"]
    runs = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(8)]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.close()
    assert [run.wait() for run in runs] == [0] * 8
    with closing(SqliteStore(home / "new")) as store:
        assert [len(store.events(info.id)) for info in store.sessions()] == [10] * 8
        assert len({info.project for info in store.sessions()}) == 1


def test_a_session_is_found_by_a_unique_prefix(store, tmp_path):
    for name in ("abc1", "abc2"):
        store.save(SessionInfo(name, store.project_at(tmp_path)))
    assert store.find("abc2").id == "abc2"
    for prefix, cause in (("abc", "Several"), ("%", "No session"), ("", "No session")):
        with pytest.raises(SessionError, match=cause):
            store.find(prefix)


def test_a_moved_folder_keeps_its_project_and_a_copy_does_not(store, tmp_path):
    project = store.project_at(tmp_path / "gone", "identity")
    assert store.project_at(tmp_path, "identity") == project
    assert store.project_at(tmp_path / "copy", "identity") != project


def test_a_missing_blob_is_explained(store):
    with pytest.raises(StoreError, match="lacks the blob"):
        store.blob("0" * 64)
