import pytest

from agent_tui.models.scripted import call, say
from agent_tui.runs import Decide, Ledger
from agent_tui_sessions.records import Answer
from tests.support.runs import spec_for, work_off


@pytest.fixture
def ledger(store):
    return Ledger(store)


async def test_a_run_yields_a_branch(ledger, repo):
    run = ledger.add(spec_for(repo, settings={"mode": "ask"}))
    run = await work_off(ledger, run, [call("shell", command="echo hi > a.txt")])
    assert run.status == "waiting", run
    ledger.post(run.id, Decide(ledger.approvals(run.id)[0].seq, Answer(approved=True)))
    run = await work_off(ledger, run, [say("Done.")])
    assert run.status == "done", run
    assert repo.git("show", f"{run.branch}:a.txt") == "hi\n"
