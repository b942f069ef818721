import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agent_tui_sessions.errors import SessionBusy
from agent_tui_sessions.events import SideCall, UserMessage
from agent_tui_sessions.journal import Journal, fork
from agent_tui_sessions.records import Charge
from tests.support.command_line import wait_until
from tests.support.logs import open_log, turn, write_log


def test_an_event_is_committed_before_it_is_published(store):
    seen = []
    with closing(open_log(store, [])) as journal, closing(store.reopened()) as reader:
        journal.listeners.append(lambda event: seen.append(reader.events(journal.id) == [event]))
        journal.append(UserMessage(text="Hello"))
    assert seen == [True]


def test_a_session_that_was_only_opened_leaves_nothing(store):
    journal = open_log(store, [])
    journal.close()
    assert store.sessions() == []
    assert list(store.folder.glob(f"locks/{journal.id}")) == []


def test_a_second_writer_is_refused_until_the_first_dies(store):
    info = write_log(store, [UserMessage(text="Hello")])
    code = (
        "import sys\n"
        "from agent_tui.wiring.stores import chosen_store\n"
        "claim = chosen_store().claim(sys.argv[1]); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", code, info.id]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert store.find(info.id).status == "running"
        with pytest.raises(SessionBusy, match="agent-tui fork"):
            Journal(store, info)
        holder.kill()
    wait_until(lambda: store.find(info.id).status == "interrupted", seconds=5)
    Journal(store, info).close()


def test_the_title_is_the_first_prompts_first_line_until_it_is_renamed(store):
    with closing(open_log(store, [UserMessage(text="\n Fix \x1b it " + "long " * 30 + "\nmore")])) as journal:
        title = store.find(journal.id).title
        assert title.startswith("Fix") and title.endswith("…") and title.isprintable()
        store.rename(journal.id, "Mine")
        journal.append(UserMessage(text="Next"))
    assert store.find(journal.id).title == "Mine"


def test_text_that_json_cannot_hold_is_stored(store):
    info = write_log(store, [UserMessage(text="caf\udce9 \0 end")])
    assert store.events(info.id)[0].text == "caf\ufffd \0 end"


def test_any_text_comes_back_as_it_went_in(store):
    with closing(open_log(store, [])) as journal:

        @settings(max_examples=30)
        @given(st.text())
        @example("? %s \\u0000 ' \U0001f600 \u0301 " + "long" * 2000)
        @example(" ".join(f"w{number}" for number in range(150_000)))
        def check(text):
            event = journal.append(UserMessage(text=text))
            assert [it.text for it in store.events(journal.id, event.seq - 1)] == [text]

        check()


def test_one_unknown_price_makes_the_cost_unknown(store):
    charged = [
        SideCall(purpose="summary", model="m", charge=Charge(cost_usd=usd)) for usd in (0.5, 0.25, None)
    ]
    assert write_log(store, charged[:2]).cost_usd == 0.75
    assert write_log(store, charged).cost_usd is None
    assert store.spending_since(0, "default") == 1.5


def test_a_fork_goes_its_own_way(store):
    parent = write_log(store, turn("Hello"))
    with closing(fork(store, parent, 3)) as child:
        child.append(UserMessage(text="Other"))
    assert store.events(child.id)[:3] == store.events(parent.id)[:3]
    assert (len(store.events(parent.id)), store.find(child.id).parent_id) == (5, parent.id)
