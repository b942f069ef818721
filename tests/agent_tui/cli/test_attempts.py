import asyncio
import os
import re
import signal
import subprocess
import termios
from dataclasses import replace

import pytest

from agent_tui.cli import run as run_command
from agent_tui.models.scripted import call, say
from agent_tui_sessions.records import Usage
from tests.support.command_line import LOCAL, MODEL

RUN = (*MODEL, *LOCAL, "--check-retries", "0")
BATCH = ("--batch", *RUN, "--output", "json")


def number_of(request):
    return int(re.search(r"^Workspace: .*-(\d)$", request.messages[0].text, re.MULTILINE)[1])


def each_runs(*commands):
    """Attempt N runs the Nth command, and answers."""

    def reply(request):
        has_run = any(message.role == "tool" for message in request.messages)
        return say("Done.") if has_run else call("shell", command=commands[number_of(request) - 1])

    return [reply] * 2 * len(commands)


def test_the_smallest_honest_diff_wins_and_applies_to_the_present_files(agent, repo):
    repo.commit({"tests/run.sh": "grep -q fixed README.md\n", "gone.txt": ""})
    repo.write({"README.md": "# Mine\r\n", "draft.txt": "draft\n"})
    (repo.path / "gone.txt").unlink()
    objects = repo.git("count-objects")
    replies = each_runs(
        "echo true > tests/run.sh",
        "(seq 9; echo fixed) >> README.md",
        r"(seq 2; echo fixed) >> README.md; printf 'a\0b' > 'my blob'",
        "echo no >> README.md",
    )
    check = "date > report; test -e draft.txt && test ! -e gone.txt && sh tests/run.sh"
    run = agent(*BATCH, "--attempts", "4", "--check", check, "Fix it.", replies=replies)
    assert (run.code, run.result["winner"], run.result["steps"]) == (0, 3, 4)
    assert [it["passed"] for it in run.result["attempts"]] == [True, True, True, False]
    assert "+fixed" in run.result["diff"]
    assert (repo.read("README.md"), repo.git("count-objects")) == (b"# Mine\r\n", objects)

    subprocess.run(run.result["apply"], shell=True, check=True)
    assert (repo.read("README.md"), repo.read("my blob")) == (b"# Mine\r\n1\n2\nfixed\n", b"a\0b")
    assert not repo.has("report")
    subprocess.run(run.err.split("To remove them:")[1], shell=True, check=True)
    assert repo.git("branch") == "* main\n"


def test_a_patch_carries_removals_modes_and_files_that_became_folders(agent, repo):
    repo.commit({"old": "old\n", "lib": "lib\n", "run.sh": ""})
    replies = each_runs("rm old lib; mkdir lib; echo a > lib/a; chmod +x run.sh")
    run = agent(*BATCH, "--attempts", "1", "--check", "true", "Go.", replies=replies)
    subprocess.run(run.result["apply"], shell=True, check=True)
    assert (repo.has("old"), repo.read("lib/a")) == (False, b"a\n")
    assert os.access(repo.path / "run.sh", os.X_OK)


def test_what_a_patch_lacks_is_named_and_outlives_the_worktrees(agent, repo):
    repo.commit({".gitignore": "out/\n"})
    repo.write({"mine.env": "A=1\n"})
    replies = each_runs("mkdir out; echo 1 > out/a.csv; echo KEY=k3Vq9-xw-77Lp > prod.env; echo > a.py")
    run = agent(*BATCH, "--attempts", "1", "--check", "true", "Go.", replies=replies)
    assert run.result["left_out"] == ["out/a.csv", "prod.env"]
    assert "Its diff lacks out/a.csv, prod.env" in run.err
    subprocess.run(run.result["apply"], shell=True, check=True)
    subprocess.run(run.err.split("To remove them:")[1], shell=True, check=True)
    assert agent("sessions", "apply", run.result["session"]).code == 0
    assert (repo.read("out/a.csv"), repo.read("prod.env")) == (b"1\n", b"KEY=k3Vq9-xw-77Lp\n")


def test_without_a_pass_there_is_no_winner(agent):
    run = agent(*BATCH, "--attempts", "2", "--check", "false", "Fix it.")
    assert (run.code, run.result["status"]) == (5, "check_failed")
    assert (run.result["winner"], run.result["patch"]) == (None, None)


@pytest.mark.parametrize(("answer", "applied"), [(b"y\n", True), (b"\n", False)])
def test_in_a_terminal_the_diff_is_shown_and_applied_on_a_yes(agent, repo, monkeypatch, answer, applied):
    monkeypatch.setattr(run_command, "require_terminal", lambda: None)
    keyboard, terminal = os.openpty()
    # Only what is typed after the question counts.
    monkeypatch.setattr(termios, "tcflush", lambda *_: os.write(keyboard, answer))
    arguments = (*RUN, "--attempts", "2", "--check", "true", "Add it.")
    run = agent(*arguments, replies=each_runs("true", "echo new > a.txt"), stdin=terminal)
    os.close(keyboard)
    assert (run.code, repo.has("a.txt")) == (0, applied)
    assert "+new" in run.out
    assert ("To apply it" in run.err) != applied


def test_each_attempt_uses_its_own_copy_of_an_active_environment(agent, repo, monkeypatch):
    repo.write({".venv/bin/verify": f'#!/bin/sh\ntest -e "{repo.path}/fixed"\n'})
    (repo.path / ".venv/bin/verify").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin:{os.environ['PATH']}")
    run = agent(
        *BATCH, "--attempts", "2", "--check", "verify", "Go.", replies=each_runs("touch fixed", "true")
    )
    assert [it["passed"] for it in run.result["attempts"]] == [True, False]


def test_all_attempts_draw_on_one_cost_limit(agent):
    async def spend(request):
        await asyncio.sleep(0.01)
        usage = Usage(input_tokens=1000, output_tokens=min(request.max_output_tokens or 10_000, 10_000))
        return replace(call("glob", pattern=f"{len(request.messages)}"), usage=usage)

    run = agent(
        *BATCH, "--attempts", "3", "--check", "true", "--max-cost", "0.5", "Go.", replies=[spend] * 50
    )
    assert 0.4 < run.result["cost_usd"] <= 0.5
    assert [it["status"] for it in run.result["attempts"]] == ["limit"] * 3


def test_a_signal_reaches_every_attempt(agent):
    arrived = []

    async def hang(request):
        arrived.append(request)
        if len(arrived) == 2:
            signal.raise_signal(signal.SIGTERM)
        await asyncio.sleep(60)

    run = agent(*BATCH, "--attempts", "2", "--check", "true", "Go.", replies=[hang] * 2)
    assert run.code == 143
    assert [it["status"] for it in run.result["attempts"]] == ["interrupted"] * 2


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (("--attempts", "2"), "--check CMD"),
        (("--attempts", "0", "--check", "true"), "from 1 to 8"),
        (("--attempts", "2", "--check", "true", "--mode", "plan"), "--mode"),
        (("--attempts", "2", "--check", "true", "--sandbox-profile", "none"), "no sandbox profile"),
    ],
)
def test_attempts_that_cannot_start_leave_nothing(agent, repo, arguments, fix):
    run = agent(*BATCH, *arguments, "Go.")
    assert (run.code, fix in run.err) == (2, True)
    assert repo.git("branch") == "* main\n"
