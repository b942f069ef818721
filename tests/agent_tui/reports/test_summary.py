import json
import os
import shutil
import signal

import pytest
from markdown_it import MarkdownIt

from agent_tui.models.protocol import ModelError
from agent_tui.models.scripted import call, say
from agent_tui.reports.summary import MAX_BYTES, summarise
from agent_tui.wiring.launcher import Launcher
from agent_tui_sessions import events as kinds
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import FileChange
from tests.support.command_line import LOCAL, MODEL
from tests.support.logs import calls, result, write_log

WORK = [
    call("update_plan", steps=[{"text": "Write it", "status": "done"}]),
    call("write_file", path="a.txt", content="draft\n"),
    call("shell", command="echo final > a.txt; echo PIN=1234 > .env; touch gone"),
    call("shell", command="rm gone"),
    say("It is written."),
]


@pytest.fixture
def page(tmp_path):
    return tmp_path / "job summary.md"


@pytest.fixture
def batch(agent, page):
    return lambda *flags, **more: agent("-p", *MODEL, *LOCAL, "--summary", str(page), *flags, **more)


def test_it_holds_the_task_plan_net_diff_checks_and_cost(agent, batch, page):
    run = batch("Write a.txt.", "--check", "test -e a.txt", "--output", "json", replies=WORK)
    text = page.read_text()
    for part in (
        "✅ Done",
        "Write a.txt.",
        "[x] Write it",
        "It is written.",
        "1 run; the last passed",
        "| $0.0",
    ):
        assert part in text
    assert "1 file" in text and "+final" in text and run.result["session"] in text
    assert not any(part in text for part in ("draft", "gone", "PIN=1234"))
    assert agent("sessions", "summary").out == text
    assert agent("undo").code == 0 and "No file was changed." in agent("sessions", "summary").out


def test_without_its_checkpoints_it_shows_each_steps_diff(agent, batch, home):
    batch("Write a.txt.", replies=WORK)
    shutil.rmtree(home / "checkpoints")
    out = agent("sessions", "summary").out
    assert "+draft" in out and "+final" in out and "PIN=1234" not in out


def test_it_goes_after_what_earlier_steps_wrote(batch, page):
    page.write_text("Built.")
    batch("One.")
    batch("Two.")
    assert (
        page.read_text().startswith("Built.\n\n## agent-tui") and page.read_text().count("## agent-tui") == 2
    )


def interrupt(request):
    os.kill(os.getpid(), signal.SIGTERM)
    return call("shell", command="sleep 60")


@pytest.mark.parametrize(
    ("flags", "replies", "code", "said"),
    [
        ((), [ModelError("auth", "Wrong key.")], 1, ["Failed", "Wrong key."]),
        (("--mode", "ask"), [call("shell", command="make all")], 3, ["Waiting", "shell make all"]),
        (("--max-steps", "1"), WORK, 4, ["Stopped at a limit"]),
        (("--check", "echo 2 wrong; false", "--check-retries", "0"), [], 5, ["check fails", "\n2 wrong\n"]),
        ((), [interrupt], 143, ["Interrupted"]),
        (("-r", "feed"), [], 2, ["Failed", "Nothing ran.", "No session starts with"]),
        (("--attempts", "2", "--check", "true"), [], 0, ["Done", "attempt 1 of 2"]),
    ],
)
def test_it_is_written_however_the_run_ends(batch, page, flags, replies, code, said):
    assert batch("Go.", *flags, replies=replies).code == code
    assert all(part in page.read_text() for part in said), page.read_text()
    assert page.read_text().count("## agent-tui") == 1


def test_it_is_written_when_the_store_fails(batch, page, monkeypatch):
    def break_store(request):
        def refuse(journal, event):
            raise StoreError("The disk is full.")

        monkeypatch.setattr(Journal, "append", refuse)
        return say()

    assert batch("Feed the capybara.", replies=[break_store]).code == 1
    assert "The disk is full." in page.read_text() and "Feed the capybara." in page.read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_before_the_session_opens_still_gives_a_result(agent, page, monkeypatch, capsys, number):
    usual = agent("-p", *MODEL, *LOCAL, "--output", "json", "Go.").result
    monkeypatch.setenv("AGENT_TUI_OUTPUT", "json")
    monkeypatch.setattr(Launcher, "project", property(lambda launcher: signal.raise_signal(number)))
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    try:
        run = agent("-p", *MODEL, *LOCAL, "--summary", str(page), "-c", "Go.")
        code, out = run.code, run.out
    except SystemExit as stop:
        code, out = stop.code, capsys.readouterr().out
    finally:
        signal.signal(signal.SIGHUP, before)
    early = json.loads(out)
    assert (code, early["status"], early["session"]) == (128 + number, "interrupted", None)
    assert (list(early), list(early["usage"])) == (list(usual), list(usual["usage"]))
    assert "Interrupted" in page.read_text()


@pytest.mark.parametrize("name", [".", "no folder/summary.md"])
def test_a_file_that_cannot_be_written_is_refused_before_anything_runs(agent, name):
    run = agent("-p", *MODEL, *LOCAL, "--summary", name, "Go.")
    assert (run.code, run.requests) == (2, []) and "--summary cannot write" in run.err


def test_a_link_that_a_command_puts_in_its_place_is_not_followed(agent, repo):
    replies = [call("shell", command="ln -s README.md summary.md")]
    run = agent("-p", *MODEL, *LOCAL, "--summary", "summary.md", "Go.", replies=replies)
    assert run.code == 0 and "No summary was written" in run.err and repo.read("README.md") == b"# Sample\n"


@pytest.mark.parametrize("filler", ["", "`" * 70_000, "é🙂\n" * 40_000], ids=["short", "backticks", "long"])
def test_whatever_was_written_stays_text_and_within_the_limit(store, tmp_path, filler):
    text = (
        f"@octocat ``` </details><img src=x> ![a](http://a.test) \x1b[2J sk-ant-{'k3y' * 12}\n# Hi\n{filler}"
    )
    changes = [FileChange(path=f"{number}{text[:300]}", kind="added") for number in range(100)]
    plan = [{"text": text, "status": "done"}]
    events = [
        kinds.UserMessage(text=text),
        calls(1),
        kinds.ToolStarted(step=1, tool="shell", title=text, checkpoint="a" * 40),
        result(1, details={"plan": plan}, checkpoint="b" * 40, changes=changes, diff=text),
        kinds.ApprovalRequested(step=2, tool="shell", title=text, why=""),
        kinds.ModelResponse(model="a`|<b>", text=text),
        kinds.Checked(command=text, exit_code=1, output=text, changed_tests=[text]),
        kinds.TurnEnded(status="check_failed", error=text),
    ]
    info = write_log(store, events)
    summary = summarise(info, store.events(info.id), tmp_path)
    assert len(summary.encode()) <= MAX_BYTES and "\x1b" not in summary and "k3yk3y" not in summary
    tokens = MarkdownIt("commonmark").enable("table").parse(summary)
    outside_code = "".join(token.content for token in tokens if token.type != "fence")
    assert "octocat" in summary and "octocat" not in outside_code and "Hi" not in outside_code
    assert summary.endswith("</details>\n")
