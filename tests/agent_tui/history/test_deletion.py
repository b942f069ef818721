import zlib
from contextlib import closing, suppress

import pytest

from agent_tui.history.checkpoint_storage import delete_sessions
from agent_tui.history.undo import History
from agent_tui.models.scripted import call
from agent_tui_sessions.errors import SessionBusy
from agent_tui_sessions.search import search
from agent_tui_sessions.sqlite import SqliteStore
from tests.support.engines import opened, run_turn
from tests.support.logs import files_under, open_log, turn, write_log


def holders(home, word):
    """The files that hold the word, plain or compressed."""
    found = []
    for path, data in files_under(home).items():
        with suppress(zlib.error):
            data = zlib.decompress(data)
        if word.encode() in data:
            found.append(path.relative_to(home).parts[0])
    return set(found)


async def test_no_trace_is_left_in_any_file(repo, store, home):
    repo.write({"attached.txt": "zzattached"})
    script = [call("shell", command="echo zz$((6*7))zz | tee made.txt")]
    async with opened(repo, script, mode="auto") as engine:
        engine.send("Look at zzprompt", [repo.path / "attached.txt"])
        await engine.wait()
    others = [write_log(store, turn(f"Other {n}", "filler " * 500)) for n in range(5)]
    assert holders(home, "zz42zz") == {"sessions.db-wal", "output", "checkpoints"}
    assert delete_sessions(store, [store.find(engine.id)])
    # The index stores a word without the start that it shares with the one before.
    assert [holders(home, word) for word in ("42zz", "zzprompt", "zzattached", engine.id)] == [set()] * 4
    assert [hit.session for hit in search(store, "filler")] == others[::-1]
    store.db.execute("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")


async def test_a_fork_outlives_its_parent(repo, store):
    parent = await run_turn(repo, [call("shell", command="echo changed | tee README.md")])
    async with opened(repo, session=parent.id) as engine:
        fork = History(engine.parts.journal, engine.checkpoints).fork()
    delete_sessions(store, [store.find(parent.id)])
    assert (store.output_folder(fork) / "1/0.log").read_text() == "changed\n"
    async with opened(repo, session=fork) as engine:
        history = History(engine.parts.journal, engine.checkpoints)
        await history.apply(await history.plan_undo())
        engine.send("Go on.")
        assert await engine.wait() == "done"
    assert repo.read("README.md") == b"# Sample\n"


def test_nothing_is_deleted_if_one_session_is_in_use(store):
    write_log(store, turn("Idle"))
    with closing(open_log(store, turn("Open"))), pytest.raises(SessionBusy):
        delete_sessions(store, store.sessions()[::-1])
    assert len(store.sessions()) == 2


def test_a_reader_that_keeps_old_pages_alive_is_reported(store):
    info = write_log(store, turn("Hello"))
    store.db.execute("PRAGMA busy_timeout = 0")
    with closing(SqliteStore(store.folder)) as reader:
        reader.db.execute("BEGIN")
        assert reader.sessions()
        assert not delete_sessions(store, [info])
    assert store.sessions() == []
