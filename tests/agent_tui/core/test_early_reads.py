import asyncio
import threading
from unittest.mock import patch

import pytest

from agent_tui.core.changes import early_reads
from agent_tui_sandboxes.backends.isolation.sandbox import IsolatedSandbox
from agent_tui_sandboxes.checkpoints.scanner import Scanner
from agent_tui_sessions.events import Note, ToolFinished, ToolStarted
from tests.support.engines import logged, opened, run_turn, until
from tests.support.history import ScriptedHistory, sh
from tests.support.sandboxes import BWRAP, DOCKER


@pytest.fixture
def first_checkpoint(monkeypatch):
    """No checkpoint ends until this event is set."""
    may_end, scan = threading.Event(), Scanner.scan
    monkeypatch.setattr(early_reads, "SLOW_SECONDS", 0)
    monkeypatch.setattr(Scanner, "scan", lambda *given, **named: may_end.wait(60) and scan(*given, **named))
    yield may_end
    may_end.set()


@pytest.mark.parametrize("sandbox", [BWRAP, DOCKER])
async def test_commands_that_read_go_ahead_and_the_first_that_writes_waits(repo, first_checkpoint, sandbox):
    repo.commit({"sub/notes": "committed\n"})
    repo.write({"sub/notes": "mine\n", "sub/.env": "TOKEN=fern-Badger-9120-slate\n"})
    async with opened(repo, mode="auto", sandbox=sandbox) as engine:
        history = ScriptedHistory(engine)
        history.send(sh("cd sub && git status --short notes"), sh("cat notes; rev .env"), sh("rm notes"))
        await until(lambda: len(engine.model.requests) == 3)
        await asyncio.sleep(0.2)
        status, contents = (it.text for it in logged(engine, ToolFinished))
        assert " M notes" in status and "mine" in contents and "regdaB" not in contents
        assert repo.has("sub/notes")
        first_checkpoint.set()
        assert await engine.wait() == "done" and not repo.has("sub/notes")
        await history.go("undo")
    assert repo.read("sub/notes") == b"mine\n"


@pytest.mark.parametrize("sandbox", [BWRAP, DOCKER])
async def test_a_command_that_only_seems_to_read_cannot_write(repo, first_checkpoint, monkeypatch, sandbox):
    repo.write({"notes": "mine\n"})
    monkeypatch.setattr(early_reads, "_only_reads", lambda _: True)
    async with opened(repo, [sh("rm notes")], mode="auto", sandbox=sandbox) as engine:
        engine.send("Go.")
        [result] = await until(lambda: logged(engine, ToolFinished))
        first_checkpoint.set()
    assert "Read-only file system" in result.text and repo.read("notes") == b"mine\n"


@pytest.mark.parametrize("sandbox", [BWRAP])
@pytest.mark.parametrize(("batch", "large", "first"), [(True, 1, True), (True, 99, False), (False, 1, False)])
async def test_only_a_batch_run_in_a_large_project_starts_the_read_only_sandbox_first(
    repo, monkeypatch, sandbox, batch, large, first
):
    monkeypatch.setattr(early_reads, "LARGE_FILES", large)
    real = IsolatedSandbox.start_early
    with patch.object(IsolatedSandbox, "start_early", autospec=True, side_effect=real) as start:
        await run_turn(repo, [sh("touch new")], sandbox=sandbox, batch=batch)
    assert start.called == first and repo.has("new")


@pytest.mark.parametrize("sandbox", [BWRAP])
async def test_in_a_project_known_to_be_large_a_read_does_not_wait_to_see_if_the_checkpoint_is_slow(
    repo, first_checkpoint, monkeypatch, sandbox
):
    monkeypatch.setattr(early_reads, "SLOW_SECONDS", 3600)
    monkeypatch.setattr(early_reads, "LARGE_FILES", 1)
    async with opened(repo, [sh("ls")], mode="auto", sandbox=sandbox) as engine:
        engine.send("Go.")
        [result] = await until(lambda: logged(engine, ToolFinished), seconds=40)
        first_checkpoint.set()
    assert "README.md" in result.text and not result.checkpoint


@pytest.mark.parametrize("sandbox", [BWRAP, DOCKER])
async def test_an_early_command_has_the_projects_home_and_its_sandbox_ends_quietly(
    repo, first_checkpoint, sandbox
):
    first_checkpoint.set()
    await run_turn(repo, [sh("echo kept > ~/notes")], sandbox=sandbox)
    first_checkpoint.clear()
    async with opened(repo, mode="auto", sandbox=sandbox) as engine:
        history = ScriptedHistory(engine)
        history.send(sh("cat ~/notes"), sh("touch /tmp/file"))
        [result] = await until(lambda: logged(engine, ToolFinished))
        first_checkpoint.set()
        await engine.wait()
        repo.write({".env": "TOKEN=fern-Badger-9120-slate\n"})
        await history.turn(sh("true"))
        assert len(engine.sandbox.connections) == 1
    assert result.text.startswith("kept") and not result.checkpoint
    assert sum("was restarted" in note.text for note in logged(engine, Note)) == 1


@pytest.mark.parametrize(
    ("sandbox", "step"),
    [
        ("local", sh("ls")),
        *(
            pytest.param("bwrap", step, marks=BWRAP.marks)
            for step in (sh("ls > /tmp/list"), sh("export A=1"), sh("ls", background=True))
        ),
    ],
)
async def test_any_other_command_waits(repo, first_checkpoint, sandbox, step):
    async with opened(repo, [step], mode="auto", sandbox=sandbox) as engine:
        engine.send("Go.")
        await until(lambda: engine.model.requests)
        await asyncio.sleep(0.5)
        first_checkpoint.set()
        await engine.wait()
    assert [bool(it.checkpoint) for it in logged(engine, ToolStarted)] == [True]
