from itertools import count

import pytest

from agent_tui import UsageError
from agent_tui.config import paths
from agent_tui.extensions.custom_tools.storage import KeptTools
from agent_tui.testbed import Faults, call, fail, runner, say, sh
from agent_tui.testbed.faults import REPLY_KINDS, FaultSchedule
from agent_tui.testbed.trial import log_problems, unclear_stops
from agent_tui_sessions.events import ModelResponse, ToolFinished, ToolStarted
from agent_tui_sessions.records import ToolCall
from agent_tui_tools.builtin.read_file import ReadFile
from agent_tui_tools.custom.definition import Definition
from benchmarks import chaos
from tests.support.custom_tools import COUNT_WORDS

LOCAL = {"sandbox": "local", "mode": "auto"}
SCRIPT = [sh("echo one >> log"), sh("echo two >> log"), say("Done.")]
EARLIER = ("configured", "user_message", "blob", "briefed", "model_response", "decided", "tool_started")


def only(kind, way, point):
    """Faults of which just one fires: this one, at the first pass through that point."""
    others = [f"write of {name}" for name in EARLIER if kind == "store" and name not in point]

    def fits(faults):
        schedule = FaultSchedule(faults)
        first = schedule.peek(point, REPLY_KINDS if point == "request" else [kind])
        return first and first.way == way and not any(schedule.draw(other, [kind]) for other in others * 2)

    return next(filter(fits, (Faults(seed, [kind], rate=1, limit=1) for seed in count())))


def test_a_run_works_on_a_copy_and_leaves_no_session(testbed, repo, store):
    repo.commit({".gitignore": "big/\n", "big/data": "x", "a b.txt": "old"})
    script = [sh("ls; git status --short; echo new > 'a b.txt'"), say("Done.")]
    trial = testbed.run(script, "Go.", folder=repo.path, files={"src/extra": b"\xff"}, **LOCAL)
    assert (trial.status, trial.answer, trial.problems, trial.faults) == ("done", "Done.", (), ())
    listed = [line for line in trial.calls[0].output.splitlines() if not line.startswith("[")]
    assert sorted(listed) == ["README.md", "a b.txt", "src"]
    assert "Go." in trial.requests[0].said("user")[0]
    assert ((trial.folder / "a b.txt").read_text(), repo.read("a b.txt")) == ("new\n", b"old")
    assert store.sessions() == []
    testbed.discard(trial)
    assert not trial.folder.exists()


@pytest.mark.bwrap
def test_the_projects_kept_tools_are_there(testbed, repo, store):
    KeptTools(paths.project_folder(store.project_at(repo.path))).keep(Definition(**COUNT_WORDS))
    trial = testbed.run([call("count_words", text="a b c")], folder=repo.path, sandbox="bwrap")
    assert trial.calls[0].outcome == "ok" and "3" in trial.calls[0].output


def test_every_model_is_the_scripted_one(testbed):
    script = [fail(503, "Busy")] * 3 + [say("From the fallback.")]
    trial = testbed.run(script, fallback_models=["anthropic/claude-haiku-4-5"], **LOCAL)
    assert (trial.answer, {request.wire for request in trial.requests}) == ("From the fallback.", {"chat"})


def test_a_stop_that_the_script_asks_for_is_not_resumed(testbed):
    trial = testbed.run([fail(401, "Incorrect API key")], **LOCAL)
    assert (trial.status, trial.stops, trial.problems) == ("failed", (), ())
    assert "Incorrect API key" in trial.error


def test_a_tool_that_raises_is_a_problem(testbed, monkeypatch):
    monkeypatch.setattr(ReadFile, "run", lambda *_: 1 / 0)
    trial = testbed.run([call("read_file", path="a")], files={"a": "x"}, **LOCAL)
    (problem,) = trial.problems
    assert "Step 1 (read_file) raised" in problem and "ZeroDivisionError" in problem


@pytest.mark.parametrize(("kind", "way", "stops"), [("cut", "ended", 0), ("refused", "402", 1)])
def test_a_reply_that_a_fault_takes_is_given_again(testbed, kind, way, stops):
    trial = testbed.run(SCRIPT, faults=only(kind, way, "request"), **LOCAL)
    assert (trial.status, len(trial.faults), len(trial.stops), trial.problems) == ("done", 1, stops, ())
    assert (trial.folder / "log").read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    ("event", "way", "outcomes"),
    [("model_response", "once", ["ok", "ok"]), ("tool_finished", "until resumed", ["unknown", "ok"])],
)
def test_a_failing_store_stops_the_run_and_nothing_runs_twice(testbed, event, way, outcomes):
    trial = testbed.run(SCRIPT, faults=only("store", way, f"write of {event}"), **LOCAL)
    assert [str(fault) for fault in trial.faults] == [f"write of {event} 1: store ({way})"]
    assert [(made.outcome, made.disturbed) for made in trial.calls] == [(it, it != "ok") for it in outcomes]
    assert "Free some disk space" in trial.stops[0] and (trial.status, trial.problems) == ("done", ())
    assert (trial.folder / "log").read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    ("sandbox", "way", "log", "is_lost"),
    [
        ("local", "between commands", "one\ntwo\n", False),
        pytest.param("bwrap", "before the work", "two\n", True, marks=pytest.mark.bwrap),
        pytest.param("docker", "after the work", "one\ntwo\n", True, marks=pytest.mark.docker),
    ],
)
def test_a_killed_sandbox_is_replaced(testbed, sandbox, way, log, is_lost):
    trial = testbed.run(
        SCRIPT, faults=only("killed", way, "command"), sandbox=sandbox, image="host", mode="auto"
    )
    assert (trial.status, trial.problems, (trial.folder / "log").read_text()) == ("done", (), log)
    assert [made.disturbed for made in trial.calls] == [is_lost, False]
    assert ("exit code 137" in trial.calls[0].output) == is_lost
    assert "The sandbox died" in trial.requests[1].text


@pytest.mark.docker
def test_a_chaotic_run_finishes(testbed):
    trial = chaos.faulty_run(testbed, 16, sandbox="docker", image="host")
    assert list(chaos.flaws_of(trial)) == []
    assert trial.stops and len({fault.kind for fault in trial.faults}) > 2


def test_the_same_seed_gives_the_same_faults(testbed):
    first, second = (chaos.faulty_run(testbed, 38, sandbox="local") for _ in range(2))
    assert first.faults == second.faults and len(first.faults) > 3
    assert list(chaos.flaws_of(first)) == []
    with (first.folder / "ledger").open("a") as ledger:
        ledger.write("again again\n")
    (first.folder / "built").unlink()
    assert len(list(chaos.flaws_of(first))) == 2


def test_a_broken_log_or_an_unclear_stop_is_a_problem():
    asked = ModelResponse(model="m", calls=[ToolCall(id="a", name="shell", arguments="{}", step=1)])
    started = ToolStarted(step=1, tool="shell", title="")
    finished = ToolFinished(step=1, tool="shell", title="", outcome="ok", text="")
    assert list(log_problems([asked, started, started, finished, finished], "done")) == [
        "Step 1 (shell) was started 2 times.",
        "Step 1 (shell) has 2 results.",
    ]
    assert list(log_problems([asked], "done")) == ["Step 1 (shell) has 0 results."]
    assert list(log_problems([asked], "paused")) == []
    assert len(list(unclear_stops(["", "Unexpected error (KeyError).", "The disk is full."]))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files": {"../out": ""}}, "not a file of the project"),
        ({"files": {".git/config": ""}}, "not a file of the project"),
        ({"folder": "/no/such/folder"}, "not a folder"),
        ({"wire": "smoke"}, "no wire 'smoke'"),
        ({"mood": "auto"}, "Did you mean `mode`"),
    ],
)
def test_what_keeps_a_run_from_beginning_is_a_usage_error(testbed, options, message):
    with pytest.raises(UsageError, match=message):
        testbed.run(SCRIPT, **options)


def test_a_large_project_is_refused(testbed, repo, monkeypatch):
    monkeypatch.setattr(runner, "MAX_BYTES", 5)
    with pytest.raises(UsageError, match="too large to copy"):
        testbed.run(SCRIPT, folder=repo.path)
