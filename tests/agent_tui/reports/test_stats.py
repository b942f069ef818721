import json
import os
import shutil
import time
from datetime import date, timedelta
from pathlib import Path

import pytest

from agent_tui.config import paths
from agent_tui.config.paths import queued_name
from agent_tui.models.scripted import call, say
from agent_tui.reports.stats_queries import gather
from agent_tui_sessions import events as kinds
from agent_tui_sessions.journal import Journal, fork
from agent_tui_sessions.records import Charge, Usage
from tests.support.command_line import LOCAL, MODEL
from tests.support.logs import open_log, write_log

ASK = kinds.UserMessage(text="Go.")


def reply(cost, model="big", seconds=1.0, cached=0):
    usage = Usage(input_tokens=1000, output_tokens=10, cached_tokens=cached)
    return kinds.ModelResponse(model=model, charge=Charge(usage=usage, cost_usd=cost), seconds=seconds)


def ended(status="done"):
    return kinds.TurnEnded(status=status)


@pytest.fixture
def history(store, repo, monkeypatch):
    """$4 forty days ago elsewhere; today $1.50 here, and one call of unknown price."""
    long_ago = time.time() - 40 * 86400
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: long_ago)
        write_log(store, [ASK, reply(4.0), ended("limit")])
    failure = kinds.ModelFailed(model="big", kind="server", message="", seconds=99)
    sub_agent = kinds.Delegated(
        step=1, event=reply(0.5, seconds=3, cached=900).model_copy(update={"at": time.time()})
    )
    first = [ASK, failure, reply(1.0), sub_agent, ended("paused"), kinds.TurnResumed(), ended()]
    write_log(store, [*first, ASK, reply(None, "local[red]\x1b[2J/é"), ended("failed")], repo.workspace)


def stats(agent, *flags):
    return json.loads(agent("stats", "--json", *flags).out)


def test_spend_adds_up_by_day_model_and_project(agent, history, repo):
    report = stats(agent, "--since", "all")
    days = [(date.today() - timedelta(40)).isoformat(), date.today().isoformat()]
    assert [row["known_cost_usd"] for row in report["days"]] == [4.0, 1.5]
    assert abs(date.fromisoformat(report["days"][0]["day"]) - date.fromisoformat(days[0])).days <= 1
    assert [(row["project"], row["sessions"]) for row in report["projects"]] == [
        ("/project", 1),
        (str(repo.path), 1),
    ]
    big, local = report["models"]
    assert (big["cost_usd"], big["calls"], big["failed_calls"], big["cache_hit_rate"]) == (5.5, 4, 1, 0.3)
    assert big["seconds"] == {"p50": 1.0, "p95": 3.0, "max": 3.0}
    assert (local["cost_usd"], local["unpriced_calls"], report["total"]["cost_usd"]) == (None, 1, None)
    assert report["turns"]["outcomes"] == {"done": 1, "failed": 1, "limit": 1}


def test_the_json_keeps_every_field_of_version_1(agent, history):
    def shape(value):
        if isinstance(value, dict):
            return {key: shape(item) for key, item in value.items() if key != "outcomes"}
        return [shape(value[0])] if isinstance(value, list) and value else None

    agent("-p", *MODEL, *LOCAL, "Go.", replies=[call("read_file", path="README.md")])
    saved = json.loads((Path(__file__).parents[2] / "fixtures" / "stats-1.json").read_text())
    assert shape(stats(agent)) == shape(saved)


@pytest.mark.parametrize(
    ("flags", "cost"),
    [
        ((), 1.5),
        (("--since", "12h"), 1.5),
        (("--since", "6w"), 5.5),
        (("--since", "2001-01-01"), 5.5),
        (("--since", "2999-01-01"), 0),
        (("--since", "all", "--project"), 1.5),
        (("--since", "all", "--project", "/project"), 4.0),
    ],
)
def test_filters_choose_a_time_and_a_project(agent, history, flags, cost):
    assert stats(agent, *flags)["total"]["known_cost_usd"] == cost


def test_bad_filters_are_explained(agent, capsys):
    run = agent("stats", "--project", "nowhere")
    assert run.code == 2 and "There is no project at" in run.err
    with pytest.raises(SystemExit):
        agent("stats", "--since", "lately")
    assert "Give 12h, 7d" in capsys.readouterr().err


def test_a_fork_adds_only_what_it_did_itself_on_any_store(any_store):
    journal = fork(any_store, write_log(any_store, [ASK, reply(1.0), ended("paused")]), 3)
    for event in (kinds.TurnResumed(), reply(0.25), ended()):
        journal.append(event)
    journal.close()
    report = gather(any_store)
    assert (report["total"]["cost_usd"], report["sessions"]) == (1.25, 2)
    assert report["turns"]["outcomes"] == {"done": 1, "paused": 1}


def test_a_turn_without_an_end_is_running_until_its_process_is_gone(store):
    journal = open_log(store, [ASK, kinds.UserMessage(text="And this.", steering=True)])
    assert gather(store)["turns"]["outcomes"] == {"running": 1}
    journal.close()
    assert gather(store)["turns"]["outcomes"] == {"interrupted": 1}


def test_a_worktree_counts_as_its_repository(store, repo):
    origin = store.project_at(repo.path)
    link = paths.project_folder(write_log(store, [ASK, reply(2.0), ended()]).project)
    shutil.rmtree(link)
    link.symlink_to(paths.project_folder(origin))
    assert [row["project"] for row in gather(store, 0, str(repo.path))["projects"]] == [str(repo.path)]


@pytest.mark.parametrize("owner", ["", "ann", "urn:people:ann", "eval"])
def test_queued_runs_count_under_their_repositorys_url(store, owner):
    url = "https://example.org/shop.git"
    journal = Journal.create(store, store.project_at(queued_name(owner, url)))
    for event in (ASK, reply(2.0), ended()):
        journal.append(event)
    journal.close()
    assert [row["project"] for row in gather(store, 0, url)["projects"]] == [url]


def test_a_damaged_session_is_named_and_the_others_count(agent, store, history):
    broken = write_log(store, [ASK, reply(9.0), ended()]).id
    store.execute("UPDATE events SET body = '{}' WHERE session = ? AND seq = 2", broken)
    assert stats(agent)["total"]["known_cost_usd"] == 1.5 and broken in agent("stats").out


def test_a_tool_fails_by_its_own_fault_and_not_by_a_commands_exit_code(agent):
    reads = [call("read_file", path=name) for name in ("README.md", "missing")]
    agent("-p", *MODEL, *LOCAL, "Go.", replies=[*reads, call("shell", command="exit 1"), say()])
    tools = [(row["tool"], row["calls"], row["success_rate"]) for row in stats(agent)["tools"]]
    assert tools == [("read_file", 2, 0.5), ("shell", 1, 1.0)]
    assert ["read_file", "50%", "2"] in [line.split()[:3] for line in agent("stats").out.splitlines()]


def test_tables_call_an_unknown_price_unknown_and_keep_names_as_text(agent, history, monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "UTF-8")
    out = agent("stats").out
    rows = {line.split()[0]: line for line in out.splitlines() if line}
    assert "unknown" in rows["local[red]\\x1b[2J/é"] and "$" not in rows["local[red]\\x1b[2J/é"]
    assert "Cost: $1.50 + ?." in out and "█" in rows["big"] and "\x1b" not in out


@pytest.mark.parametrize("columns", [30, 50, 80])
def test_tables_fit_a_narrow_plain_ascii_terminal(agent, history, monkeypatch, columns):
    monkeypatch.setattr("locale.getencoding", lambda: "ANSI_X3.4-1968")
    for name, value in {"TTY_COMPATIBLE": "1", "NO_COLOR": "1", "TERM": "xterm", "COLUMNS": columns}.items():
        monkeypatch.setitem(os.environ, name, str(value))
    out = agent("stats", "--since", "all").out
    for style in ("0", "1", "2"):  # bold and dim are not colours
        out = out.replace(f"\x1b[{style}m", "")
    assert out.isascii() and "\x1b" not in out and "#" in out and "$5.50" in out
    assert max(map(len, out.splitlines())) <= columns


def test_an_empty_store_says_so(agent):
    assert agent("stats", "--since", "all").out == "No sessions.\n"
