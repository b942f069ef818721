"""Changes that sub-agents and the `--check` command make are the session's like any other."""

import asyncio
import json
import shutil
from dataclasses import replace

import pytest

from agent_tui.core.changes.file_log import drift, writes
from agent_tui.history.undo import History
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import Checked, Delegated, ToolFinished, ToolStarted
from tests.support.engines import opened
from tests.support.history import edit, session_of, sh


def script(last="sed -i.old s/good/bad/ n.txt; rm n.txt.old; echo printed-$((1+1))"):
    reasoned = replace(sh(last), text="This must go.")
    inside = [sh("touch inner"), reasoned, say("Did it.")]
    return [
        sh("mkdir d; cd d"),
        call("delegate", task="Spoil it."),
        *inside,
        edit("README.md", "Sample", "X"),
    ]


@pytest.fixture
def session(repo):
    repo.commit({"n.txt": "good\n"})
    return session_of(repo, script())


def test_undo_redo_and_rewind_cover_a_sub_agents_steps(repo, agent, session):
    for command, expected in [
        (["undo"], b"good\n"),
        (["redo"], b"bad\n"),
        (["rewind", session, "2"], b"bad\n"),
        (["rewind", session, "1"], b"good\n"),
    ]:
        assert agent(*command).code == 0
        assert repo.read("n.txt") == expected and repo.has("inner") == (expected == b"bad\n")


def test_a_fork_keeps_a_sub_agents_checkpoints_when_its_parent_is_deleted(repo, agent, session):
    fork = agent("fork", session, "2").out.strip()
    assert agent("sessions", "delete", session).code == 0
    assert agent("bisect", fork, "--check", "grep good n.txt", "--json").result["sub_step"] == 2


def test_an_export_carries_a_sub_agents_checkpoints_and_output(repo, agent, session, home, tmp_path):
    assert agent("sessions", "export", session, str(tmp_path / "run")).code == 0
    shutil.rmtree(home)
    assert agent("sessions", "import", str(tmp_path / "run")).code == 0
    assert (home / "output" / session / "sub-2/2/0.log").read_text() == "printed-2\n"
    assert agent("undo").code == 0 and repo.read("n.txt") == b"good\n"


def test_search_finds_a_sub_agents_output_until_the_session_is_deleted(agent, session, home):
    assert session in agent("sessions", "search", '"printed 2"').out
    agent("sessions", "delete", session)
    assert not [file for file in home.rglob("*") if file.is_file() and b"printed" in file.read_bytes()]


def test_why_and_bisect_name_the_sub_agents_step(agent, session):
    why = agent("why", "n.txt:1", "--json").result
    assert (why["step"], why["sub_step"]) == (2, 2)
    assert (why["prompt"], why["reasoning"]) == ("Do the task.", "This must go.")
    assert agent("why", "README.md:1", "--json").result["reasoning"] == ""
    assert "Step 2.2 broke the check" in agent("bisect", "--check", "grep good n.txt").out


def test_replay_reruns_a_sub_agents_steps(repo, agent, session):
    steps = agent("replay", session, "--json").result["steps"]
    assert [(it["step"], it["sub_step"]) for it in steps] == [(1, None), (2, 1), (2, 2), (3, None)]
    assert {it["verdict"] for it in steps} == {"same"}
    shaky = session_of(repo, script("echo $$ > n.txt"))
    assert "Step 2.2 differs" in agent("replay", shaky).out


def test_two_runs_can_part_inside_a_sub_agent(repo, agent, session):
    agent("undo")
    other = session_of(repo, script("true"))
    parting = json.loads(agent("sessions", "diff", session, other, "--json").out)
    assert (parting["shared_steps"], parting["a"]["what"], parting["a"]["step"]) == (1, "sub-agent's call", 2)


@pytest.mark.parametrize("name", ["run.md", "run.html"])
def test_transcripts_show_a_sub_agents_steps(agent, session, tmp_path, name):
    agent("sessions", "export", session, str(tmp_path / name))
    assert all(part in (tmp_path / name).read_text() for part in ("2.2", "printed-2", "+bad"))


def test_steps_of_sub_agents_that_run_side_by_side_are_told_apart():
    def started(checkpoint):
        return ToolStarted(step=1, tool="shell", title="", checkpoint=checkpoint)

    def finished(checkpoint):
        return ToolFinished(step=1, tool="shell", title="", outcome="ok", text="", checkpoint=checkpoint)

    mixed = [(1, started("a")), (2, started("b")), (2, finished("c")), (1, finished("d"))]
    log = [Delegated(seq=seq, step=step, event=event) for seq, (step, event) in enumerate(mixed, 1)]
    found = [(write.step, *write.episode[:2], write.cut_short) for write in writes(log)]
    assert found == [("1.1", "a", "d", False), ("2.1", "b", "c", False)]


def test_what_the_check_wrote_belongs_to_its_turn(repo, agent):
    async def checked_turn():
        async with opened(repo, [sh("echo good > n.txt")], mode="auto") as engine:
            engine.send("Go.")
            await engine.wait()
            before = await engine.checkpoints.snapshot()
            repo.write({"n.txt": "formatted\n"})
            after = await engine.checkpoints.snapshot()
            engine.parts.journal.append(
                Checked(command="tidy", exit_code=0, before=before.id, after=after.id)
            )
            assert await drift(engine.parts.journal, engine.checkpoints) == []
            (diff,) = await History(engine.parts.journal, engine.checkpoints).session_diff()
            assert "+formatted" in diff.diff

    asyncio.run(checked_turn())
    assert "The check passed: tidy" in agent("sessions", "show").out
    assert "Go." in agent("sessions", "search", "tidy").out
    assert "own --check did, tidy" in agent("bisect", "--check", "! grep formatted n.txt").out
    assert agent("undo").code == 0 and not repo.has("n.txt")
