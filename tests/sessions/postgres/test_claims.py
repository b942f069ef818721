import os
import signal
import subprocess
import sys
from contextlib import closing, nullcontext

import pytest

from agent_tui_sessions.errors import ConnectionLost, SessionBusy, SessionTaken, StoreError
from agent_tui_sessions.events import UserMessage
from agent_tui_sessions.journal import Journal
from tests.support.logs import open_log, write_log

# Stops itself in the middle of a transaction, with its event written and its session's row locked.
STALLING = """
import os, pathlib, signal, sys
from agent_tui_sessions import errors, events, journal
from agent_tui_sessions.postgres.store import PostgresStore

store = PostgresStore(sys.argv[1], pathlib.Path(sys.argv[2]))
log = journal.Journal(store, store.find(sys.argv[3]))
insert = store.insert_events

def stalling(*arguments):
    insert(*arguments)
    os.kill(os.getpid(), signal.SIGSTOP)

store.insert_events = stalling
try:
    log.append(events.UserMessage(text="stale"))
except errors.SessionTaken:
    sys.exit(42)
"""


@pytest.fixture
def store(shared_store):
    return shared_store


@pytest.fixture
def other(store):
    with closing(store.reopened()) as other:
        yield other


def texts(store, session_id):
    return [event.text for event in store.events(session_id)]


def disconnector(store, other):
    """Ends the connection that `store` has now."""
    pid = store.query("SELECT pg_backend_pid() AS pid")[0]["pid"]
    return lambda: other.query("SELECT pg_terminate_backend(?::int, 10000)", pid)


def test_a_holder_that_stalls_in_a_transaction_blocks_no_one_and_writes_nothing(store, store_url, tmp_path):
    info = write_log(store, [UserMessage(text="first")])
    holder = subprocess.Popen([sys.executable, "-c", STALLING, store_url, tmp_path, info.id])
    try:
        assert os.WIFSTOPPED(os.waitpid(holder.pid, os.WUNTRACED)[1])
        with pytest.raises(SessionBusy):
            Journal(store, info)
        store.take_over(info.id)
        with closing(Journal(store, info)) as journal:
            journal.append(UserMessage(text="fresh"))
        holder.send_signal(signal.SIGCONT)
        assert holder.wait() == 42
    finally:
        holder.kill()
    assert texts(store, info.id) == ["first", "fresh"]


@pytest.mark.parametrize("by_itself", [False, True])
def test_a_holder_loses_only_the_session_that_was_taken(store, other, by_itself):
    taken, kept = (open_log(store, [UserMessage(text="first")]) for _ in range(2))
    taker = store if by_itself else other
    with taker.transaction():
        taker.take_over(taken.id)
    for write in (
        lambda: taken.append(UserMessage(text="stale")),
        lambda: taken.put_blob(b"stale"),
        lambda: store.depot.keep(taken.id, "0" * 40, 0),
    ):
        with pytest.raises(SessionTaken):
            write()
    assert other.in_use([taken.id, kept.id]) == {kept.id}
    assert kept.append(UserMessage(text="second")).seq == 2
    successor = Journal(taker, taken.info)
    taken.close()
    assert successor.append(UserMessage(text="fresh")).seq == 2


def test_a_session_that_another_used_during_an_outage_is_not_regained(store, other):
    journal = open_log(store, [UserMessage(text="first")])
    disconnector(store, other)()
    Journal(other, journal.info).close()
    with pytest.raises(SessionTaken):
        journal.append(UserMessage(text="stale"))


def test_a_write_whose_connection_drops_is_made_once(store, other, monkeypatch):
    journal = open_log(store, [UserMessage(text="first")])
    cuts, insert = [disconnector(store, other)], store.insert_events

    def insert_and_drop(*arguments):
        insert(*arguments)
        if cuts:
            cuts.pop()()

    monkeypatch.setattr(store, "insert_events", insert_and_drop)
    journal.append(UserMessage(text="second"))
    assert (cuts, texts(other, journal.id)) == ([], ["first", "second"])


def test_a_commit_whose_answer_is_lost_is_not_repeated(store, monkeypatch):
    journal = open_log(store, [])
    commit = journal._commit

    def commit_unanswered(*arguments):
        commit(*arguments)
        raise ConnectionLost

    monkeypatch.setattr(journal, "_commit", commit_unanswered)
    assert journal.append(UserMessage(text="once")).seq == 1
    assert texts(store, journal.id) == ["once"]


@pytest.mark.parametrize("has_landed", [False, True])
def test_after_an_outage_in_mid_commit_the_log_goes_on_or_asks_to_be_reopened(store, monkeypatch, has_landed):
    journal = open_log(store, [])
    commit = journal._commit

    def out_of_reach(*_):
        raise ConnectionLost

    def commit_as_the_server_goes(*arguments):
        if has_landed:
            commit(*arguments)
        outage.setattr(journal, "writing", out_of_reach)
        out_of_reach()

    with monkeypatch.context() as outage, pytest.raises(ConnectionLost):
        outage.setattr(journal, "_commit", commit_as_the_server_goes)
        journal.append(UserMessage(text="doubtful"))
    with pytest.raises(StoreError, match="opened again") if has_landed else nullcontext():
        journal.append(UserMessage(text="next"))
    assert texts(store, journal.id) == ["doubtful" if has_landed else "next"]


def test_a_transaction_that_lost_its_connection_does_not_go_on_in_a_new_one(store, other):
    with pytest.raises(ConnectionLost), store.transaction():
        store.add_spending(1, "default", 1.0)
        disconnector(store, other)()
        for _ in range(2):
            with pytest.raises(ConnectionLost):
                store.add_spending(1, "default", 2.0)
    assert store.spending_since(0, "default") == 0
