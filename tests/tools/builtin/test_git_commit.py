import pytest

from agent_tui.models.scripted import call
from agent_tui_sessions.records import Answer
from tests.support.commits import write_script
from tests.support.engines import next_approval, opened, run_turn, until

COMMIT = call("git_commit", message="Add a\n\nBecause.", paths=["a.txt"], branch="topic")


async def test_it_asks_even_in_auto_mode_showing_the_diff_message_and_hooks(repo):
    write_script(repo.path / ".git/hooks/pre-commit", "echo checked")
    repo.write({"a.txt": "new line\n"})
    async with opened(repo, [COMMIT], mode="auto") as engine:
        engine.send("Commit it.")
        request = await next_approval(engine)
        assert "+new line" in request.diff
        assert all(part in request.command for part in ("Add a\n\nBecause.", "topic", "pre-commit"))
        assert repo.git("branch", "--list", "topic") == ""
        engine.decide(request.seq, Answer(approved=True))
        await engine.wait()
    assert "checked" in engine.state.steps[1].finished.text
    assert repo.git("log", "-1", "--format=%D %s") == "HEAD -> topic Add a\n"


async def test_a_file_that_changes_while_the_approval_waits_is_not_committed(repo):
    repo.write({"a.txt": "shown\n"})
    async with opened(repo, [COMMIT]) as engine:
        engine.send("Commit it.")
        request = await next_approval(engine)
        repo.write({"a.txt": "swapped\n"})
        engine.decide(request.seq, Answer(approved=True))
        await engine.wait()
    assert repo.git("branch", "--list", "topic") == ""


async def test_plan_mode_commits_nothing_even_when_approved(repo):
    repo.write({"a.txt": "1"})
    async with opened(repo, [COMMIT], mode="plan") as engine:
        engine.send("Commit it.")
        await until(lambda: engine.state.approvals or not engine.busy)
        for seq in list(engine.state.approvals):
            engine.decide(seq, Answer(approved=True))
        await engine.wait()
    assert engine.state.steps[1].finished.outcome != "ok"
    assert repo.git("branch", "--list", "topic") == ""


@pytest.mark.parametrize(("deny", "outcome"), [([], "ok"), (["read(a.txt)"], "denied")])
async def test_a_rule_allows_it_but_not_for_an_unreadable_file(repo, deny, outcome):
    repo.write({"a.txt": "1"})
    engine = await run_turn(repo, [COMMIT], allow=["git_commit"], deny=deny)
    assert engine.state.steps[1].finished.outcome == outcome


@pytest.mark.parametrize("arguments", [{"message": " \n"}, {"paths": []}, {"paths": ["a\0"]}])
async def test_bad_arguments_run_nothing(repo, arguments):
    engine = await run_turn(repo, [call("git_commit", **{"message": "Add", "paths": ["a"]} | arguments)])
    assert engine.state.steps[1].finished.outcome == "invalid"
