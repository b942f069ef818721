import pytest

from agent_tui import demo
from agent_tui_sessions.records import Answer
from tests.support.engines import make_launcher, until


def test_the_demo_needs_no_key_and_leaves_nothing(agent, repo, store):
    run = agent("demo", "--batch", "--sandbox", "local", "--output", "json")
    assert (run.code, run.result["changed_files"]) == (0, ["totals.py"])
    assert "Both tests pass" in run.result["answer"]
    assert (repo.git("status", "--porcelain"), store.sessions()) == ("", [])


@pytest.mark.parametrize("rejected", ["edit_file", "shell"])
async def test_the_demo_claims_no_success_that_it_did_not_see(repo, monkeypatch, rejected):
    monkeypatch.setattr(demo, "WORD_SECONDS", 0)
    launcher = make_launcher(repo)
    engine = await launcher.open_demo()
    engine.send(demo.PROMPT)
    while await until(lambda: engine.state.approvals or not engine.busy) is not True:
        [request] = engine.state.approvals.values()
        engine.decide(request.seq, Answer(approved=request.tool != rejected))
    await engine.close()
    await launcher.close()
    assert "did not see the tests pass" in engine.state.events[-2].text
    assert not engine.workspace.root.exists()
