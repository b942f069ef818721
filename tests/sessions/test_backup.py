import threading
from contextlib import closing

import pytest

from agent_tui_sessions.archives import BadArchive, write_archive
from agent_tui_sessions.backup import BACKUP, back_up, restore
from agent_tui_sessions.errors import SessionBusy, SessionError
from agent_tui_sessions.events import UserMessage
from agent_tui_sessions.search import search
from agent_tui_sessions.sqlite import SqliteStore
from tests.support.logs import open_log, turn, write_log


def titles(folder):
    with closing(SqliteStore(folder)) as store:
        return [info.title for info in store.sessions()]


def test_restore_brings_everything_back_and_keeps_what_it_replaces(home, tmp_path):
    with closing(SqliteStore(home)) as store:
        info = write_log(store, turn("Early"))
        files = [store.output_folder(info.id) / "1/0.log"]
        files.append(store.checkpoint_folder(info.project) / "objects/ab" / ("c" * 38))
        for file in files:
            file.parent.mkdir(parents=True)
            file.write_text("kept")
        assert back_up(store, tmp_path / "backup") == 1
        write_log(store, turn("Late"))
    count, kept = restore(home, tmp_path / "backup")
    assert (count, titles(home), titles(kept)) == (1, ["Early"], ["Late", "Early"])
    assert [file.read_text() for file in files] == ["kept", "kept"]
    assert [path for path in (tmp_path / "backup", *files) if path.stat().st_mode & 0o077] == []


def test_a_backup_taken_while_a_run_writes_is_consistent(store, tmp_path):
    started, done = threading.Event(), threading.Event()

    def keep_writing():
        with closing(SqliteStore(store.folder)) as own, closing(open_log(own, turn("Busy"))) as journal:
            while not done.wait(0.001):
                journal.append(UserMessage(text="more"))
                started.set()

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        assert started.wait(60)
        back_up(store, tmp_path / "backup")
        with pytest.raises(SessionBusy):
            restore(store.folder, tmp_path / "backup")
    finally:
        done.set()
        writer.join()
    assert restore(tmp_path / "new", tmp_path / "backup") == (1, None)
    with closing(SqliteStore(tmp_path / "new")) as copy:
        (hit,) = search(copy, "more")
        assert copy.events(hit.session.id)[-1].at == hit.session.updated


def test_a_damaged_store_can_be_restored(store, tmp_path):
    write_log(store, turn("Early"))
    back_up(store, tmp_path / "backup")
    (tmp_path / "sessions.db").write_text("junk")
    _, kept = restore(tmp_path, tmp_path / "backup")
    assert (titles(tmp_path), (kept / "sessions.db").read_text()) == (["Early"], "junk")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({}, "no store"),
        ({"sessions.db": b"junk" * 100}, "damaged"),
        ({"sessions.db": b""}, "no store"),
        ({"config.toml": b"mode = 'auto'"}, "does not belong"),
    ],
)
def test_a_bad_backup_replaces_nothing(store, tmp_path, members, cause):
    write_log(store, turn("Mine"))
    write_archive(tmp_path / "backup", BACKUP, {}, members.items())
    with pytest.raises(BadArchive, match=cause):
        restore(store.folder, tmp_path / "backup")
    assert titles(store.folder) == ["Mine"]


def test_a_folder_that_is_not_there_is_named(store, tmp_path):
    with pytest.raises(SessionError, match=r"missing.*cannot be written"):
        back_up(store, tmp_path / "missing/backup")
