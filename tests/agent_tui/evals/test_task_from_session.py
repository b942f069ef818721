import asyncio
import json
from pathlib import Path

import pytest

from agent_tui.evals.golden_set import load_set
from agent_tui.evals.layers import files_in
from agent_tui.models.scripted import call, say
from agent_tui.runs.ledger import Ledger
from tests.support.command_line import LOCAL, MODEL
from tests.support.evals import UNSANDBOXED
from tests.support.runs import run_to_end, spec_for

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def failed(agent, repo):
    """The id of a session that began on uncommitted work, and made things worse."""
    repo.commit({"answer.txt": "40\n", "old.txt": "", "deploy.sh": f"TOKEN={TOKEN}\n", "prod.env": "A=1"})
    repo.write({"answer.txt": "41\n"})
    replies = [call("shell", command="echo 0 > answer.txt"), say()]
    check = ("--check", "grep -q 42 answer.txt", "--check-retries", "0")
    prompt = f'Mend """{repo.path}/answer.txt""" \\ now'
    run = agent("-p", prompt, *MODEL, *LOCAL, *check, "--output", "json", replies=replies)
    assert run.code == 5
    return run.result["session"]


def test_a_failed_session_becomes_a_task_from_its_start_without_secrets(agent, repo, failed):
    run = agent("eval", "add", failed[:6])

    (task,) = load_set(repo.path / ".agent-tui" / "evals")
    start = task.repository.folder
    assert (run.code, Path(run.out.strip())) == (0, task.path.parent)
    assert task.prompt == 'Mend """answer.txt""" \\ now'
    assert [check.run for check in task.checks] == [task.settings.check] == ["grep -q 42 answer.txt"]
    assert files_in(start) == ["README.md", "answer.txt", "deploy.sh", "old.txt"]
    assert (start / "answer.txt").read_text() == "41\n"
    assert TOKEN not in (start / "deploy.sh").read_text()
    assert "prod.env" in run.err and "deploy.sh" in run.err

    assert "exists" in agent("eval", "add", failed).err
    assert "only 1 turn" in agent("eval", "add", failed, "--turn", "2").err
    assert "not a file or folder in" in agent("eval", "add", failed, "--name", "b", "--hidden", "gone").err
    assert len(list(task.path.parents[1].iterdir())) == 1


def test_a_queued_run_becomes_a_task_of_the_checkout_that_it_was_queued_from(agent, repo, store):
    ledger = Ledger(store)
    run = ledger.add(spec_for(repo))
    asyncio.run(run_to_end(ledger, run, [call("shell", command="echo 0 > answer.txt"), say()]))

    assert agent("eval", "add", run.id).code == 0
    (task,) = load_set(repo.path / ".agent-tui" / "evals")
    assert files_in(task.repository.folder) == ["README.md"]


def test_the_users_own_fix_and_tests_make_a_task_that_verifies(agent, repo, failed):
    repo.write({"answer.txt": "42\n", "graded/check.sh": "grep -q 42 answer.txt && test ! -e old.txt"})
    (repo.path / "old.txt").unlink()
    flags = (
        "--to",
        "evals",
        "--name",
        "mend",
        "--solved",
        "--hidden",
        "graded",
        "--check",
        "sh graded/check.sh",
    )
    assert agent("eval", "add", failed, *flags).code == 0

    run = agent("eval", "verify", "evals", *UNSANDBOXED, "--json")

    assert json.loads(run.out)["tasks"] == [{"task": "mend", "problems": [], "solved": True, "ok": True}]
    assert files_in(repo.path / "evals/mend/solution") == ["answer.txt"]
