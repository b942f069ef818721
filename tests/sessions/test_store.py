import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agent_tui_sessions.database import FORMAT_VERSION
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.events import UserMessage
from agent_tui_sessions.sqlite import SqliteStore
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


def test_only_a_migration_loads_sqlite_utils_and_nothing_loads_numpy(tmp_path):
    code = (
        "import sys, pathlib, agent_tui_sessions.sqlite as it; it.SqliteStore(pathlib.Path(sys.argv[1]));"
        "print(*{'numpy', 'sqlite_utils'} & sys.modules.keys())"
    )
    loaded = [subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) for _ in range(2)]
    assert loaded == ["sqlite_utils\n", "\n"]
