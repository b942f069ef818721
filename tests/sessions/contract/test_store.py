import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agent_tui.history.checkpoint_storage import delete_sessions
from agent_tui.wiring.stores import open_store
from agent_tui_sessions import tool_stats
from agent_tui_sessions.errors import SessionBusy, SessionError, StoreError
from agent_tui_sessions.events import UserMessage
from agent_tui_sessions.journal import Journal, fork
from agent_tui_sessions.search import search
from agent_tui_sessions.store import SessionInfo
from tests.support.logs import calls, open_log, result, tool_totals, turn, write_log

NOTES = ["CREATE TABLE notes (id TEXT PRIMARY KEY, n BIGINT); CREATE INDEX notes_by_n ON notes (n)"]


@pytest.mark.parametrize(
    "sql", ["UPDATE events SET body = '{}' WHERE seq = 2", "DELETE FROM events WHERE seq = 2"]
)
def test_a_damaged_log_is_not_read_in_part(store, sql):
    info = write_log(store, turn("Hello"))
    store.execute(sql)
    with pytest.raises(StoreError, match="damaged"):
        store.events(info.id)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_processes_start_together_on_an_empty_store(home, kind, request):
    name = "sqlite" if kind == "sqlite" else request.getfixturevalue("store_url")
    code = (
        "import pathlib, sys\n"
        "from agent_tui.wiring import stores\n"
        "from agent_tui_sessions import events, journal, " + kind + "\n"
        "print(flush=True); sys.stdin.read()\n"
        "store = stores.open_store(sys.argv[1], pathlib.Path(sys.argv[2]))\n"
        "store.ensure_tables('more', ['CREATE TABLE more (n BIGINT)'])\n"
        "log = journal.Journal.create(store, store.project_at(pathlib.Path('/project')))\n"
        "for n in range(10): log.append(events.UserMessage(text=str(n)))\n"
        "shelf = store.shelf('default', 'p1', str)\n"
        "from agent_tui_sessions.memory.records import Draft\n"
        "for n in range(5): shelf.add(Draft(f'shared {n}')); shelf.add(Draft(f'{log.id} {n}'))"
    )
    command = [sys.executable, "-c", code, name, home / "new"]
    runs = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(4)]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.close()
    assert [run.wait() for run in runs] == [0] * 4
    with closing(open_store(name, home / "new")) as store:
        assert [len(store.events(info.id)) for info in store.sessions()] == [10] * 4
        assert len({info.project for info in store.sessions()}) == 1
        assert len(store.shelf("default", "p1", str).select()) == 25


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


def test_sessions_are_listed_newest_first_and_read_from_any_point(store):
    old, new = (write_log(store, turn(prompt)) for prompt in ("Old", "New"))
    assert (store.sessions(), store.sessions(old.project, 1), store.sessions("other")) == (
        [new, old],
        [new],
        [],
    )
    assert (new.title, new.status, new.steps, new.workspace) == ("New", "done", 1, "/project")
    assert [event.seq for event in store.events(new.id, 3)] == [4, 5]
    assert (store.events(new.id, 5), store.prompts(new.id)) == ([], ["New"])
    assert abs(store.now() - time.time()) < 60


def test_statements_behave_alike(store):
    store.ensure_tables("notes", NOTES)
    assert store.execute("INSERT INTO notes VALUES (?, ?), (?, ?)", "50%", True, "b", 2**40) == 2
    assert store.execute("INSERT INTO notes VALUES (?, 0) ON CONFLICT DO NOTHING", "b") == 0
    assert store.query("UPDATE notes SET n = n + 1 WHERE id LIKE '5%' RETURNING id, n") == [
        {"id": "50%", "n": 2}
    ]
    with closing(store.reopened()) as other:
        (row,) = other.query("SELECT sum(n) AS total, avg(n) AS mean FROM notes")
    assert [(type(it), it) for it in row.values()] == [(int, 2**40 + 2), (float, 2**39 + 1)]
    with pytest.raises(StoreError, match="cannot be used"):
        store.execute("INSERT INTO notes VALUES ('b', 0)")
    assert store.execute("DELETE FROM notes") == 2


def test_a_transaction_is_all_or_nothing(store):
    store.ensure_tables("notes", NOTES)
    with pytest.raises(KeyError), store.transaction():
        with store.transaction():
            store.execute("INSERT INTO notes VALUES ('a', 1)")
        raise KeyError
    assert store.query("SELECT * FROM notes") == []


def test_transactions_of_one_name_take_turns(store):
    store.ensure_tables("notes", [*NOTES, "INSERT INTO notes VALUES ('a', 0)"])

    def count_to_ten(_):
        with closing(store.reopened()) as own:
            for _ in range(10):
                with own.transaction(alone="count"):
                    own.execute("UPDATE notes SET n = ?", own.query("SELECT n FROM notes")[0]["n"] + 1)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count_to_ten, range(3)))
    assert store.query("SELECT n FROM notes") == [{"n": 30}]


def test_a_part_migrates_once_and_whole_and_a_newer_one_is_refused(store):
    later = [*NOTES, "INSERT INTO notes VALUES ('a', 1)"]
    for steps in (NOTES, later, later):
        store.ensure_tables("notes", steps)
    with pytest.raises(StoreError):
        store.ensure_tables("notes", [*later, "DELETE FROM notes; no such statement"])
    with pytest.raises(StoreError, match=r"has format 2.*Upgrade agent-tui"):
        store.ensure_tables("notes", NOTES)
    assert len(store.query("SELECT * FROM notes")) == 1


def test_one_store_carries_a_hundred_open_sessions_from_many_threads(store):
    def begin(number):
        return open_log(store, [UserMessage(text=str(number))])

    with ThreadPoolExecutor(8) as pool:
        journals = list(pool.map(begin, range(100)))
        list(pool.map(lambda journal: journal.append(calls(1)), journals))
    ids = {journal.id for journal in journals}
    assert store.in_use(ids) == ids
    assert {len(store.events(it)) for it in ids} == {2}
    with pytest.raises(SessionBusy):
        Journal(store, journals[0].info)
    for journal in journals:
        journal.close()
    assert store.in_use(ids) == set()


def test_a_fork_keeps_its_blobs_and_approvals_when_its_parent_is_deleted(store):
    data = bytes(range(256))
    with closing(open_log(store, turn("Zebra"))) as parent, closing(open_log(store, turn("Gnu"))) as other:
        shared, own = parent.put_blob(data), other.put_blob(b"own")
        store.approve_tool(parent.id, "digest")
    with closing(fork(store, parent.info, 5)) as child:
        pass
    delete_sessions(store, [parent.info, other.info])
    assert (store.blob(shared), store.is_tool_approved(child.id, "digest")) == (data, True)
    assert [hit.session.id for hit in search(store, "zebra")] == [child.id]
    assert (search(store, "gnu"), store.events(other.id)) == ([], [])
    with pytest.raises(StoreError, match="lacks the blob"):
        store.blob(own)


def test_a_session_in_use_elsewhere_is_not_deleted(store):
    with (
        closing(store.reopened()) as other,
        closing(open_log(other, turn("Open"))),
        pytest.raises(SessionBusy),
    ):
        delete_sessions(store, store.sessions())
    assert len(store.sessions()) == 1


def test_tool_calls_are_counted(store):
    with closing(open_log(store, [UserMessage(text="Go"), calls(1, 2)])) as journal:
        for step, outcome in ((1, "ok"), (2, "error")):
            journal.append(result(step, outcome=outcome, seconds=step))
            tool_stats.count(store, journal.info, journal.state.steps[step])
    (totals,) = tool_totals(store)
    assert (totals.calls, totals.failures, totals.mean_seconds) == (2, 1, 1.5)
    assert tool_stats.recent_results(store, journal.info.project, "m", "shell", time.time()).failures == 1
