import asyncio

import pytest

from agent_tui.models.scripted import call, say
from agent_tui.wiring import extensions
from agent_tui_sandboxes.backends.isolation.sandbox import SandboxInstance
from agent_tui_sessions.events import ToolFinished
from tests.support.command_line import LOCAL, MODEL
from tests.support.engines import logged, opened, run_turn, until


@pytest.mark.parametrize(("our_folder", "listed"), [("..", "README.md\nstate/note"), ("state", "README.md")])
async def test_our_own_folder_is_hidden_inside_a_workspace_but_hides_none_that_it_holds(
    repo, monkeypatch, our_folder, listed
):
    repo.write({"state/note": ""})
    monkeypatch.setenv("AGENT_TUI_HOME", str(repo.path / our_folder))
    engine = await run_turn(repo, [call("glob", pattern="*")])
    assert logged(engine, ToolFinished)[0].text == listed


@pytest.mark.parametrize("is_home", [True, False])
def test_a_start_in_the_home_folder_is_warned_of(agent, repo, monkeypatch, is_home):
    monkeypatch.setenv("HOME", str(repo.path if is_home else repo.path.parent))
    assert ("your whole home folder" in agent("-p", "Look.", *MODEL, *LOCAL).err) is is_home


@pytest.mark.bwrap
async def test_the_model_is_asked_while_the_sandbox_starts(repo, monkeypatch):
    may_start = asyncio.Event()
    launch = SandboxInstance._launch

    async def held_back(container):
        await may_start.wait()
        return await launch(container)

    monkeypatch.setattr(SandboxInstance, "_launch", held_back)
    async with opened(repo, [call("shell", command="echo up")], sandbox="bwrap", mode="auto") as engine:
        engine.send("Go.")
        await until(lambda: engine.model.requests)
        may_start.set()
        await engine.wait()
    assert logged(engine, ToolFinished)[0].text.startswith("up")


@pytest.mark.bwrap
async def test_the_first_request_waits_for_a_set_up_command(repo):
    profiles = {"standard": {"setup": "sleep 0.3; echo made > generated.txt"}}
    replies = [call("read_file", path="generated.txt")]
    async with opened(repo, replies, sandbox="bwrap", sandbox_profiles=profiles) as engine:
        engine.send("Go.")
        await engine.wait()
    assert logged(engine, ToolFinished)[0].outcome == "ok"


@pytest.mark.bwrap
async def test_an_unattended_run_starts_its_sandbox_while_the_model_thinks(repo, monkeypatch):
    launched = asyncio.Event()
    launch = SandboxInstance._launch

    async def noted(container):
        launched.set()
        return await launch(container)

    async def slow_reply(request):
        await asyncio.wait_for(launched.wait(), 30)
        return say("Nothing to run.")

    monkeypatch.setattr(SandboxInstance, "_launch", noted)
    engine = await run_turn(repo, [slow_reply], sandbox="bwrap", batch=True)
    assert engine.state.status == "done"


@pytest.mark.bwrap
async def test_the_sandbox_starts_once_and_before_the_engine_is_built(repo, monkeypatch):
    order = []
    launch, build = SandboxInstance._launch, extensions.build_main_loop
    monkeypatch.setattr(SandboxInstance, "_launch", lambda it: order.append("sandbox") or launch(it))
    monkeypatch.setattr(extensions, "build_main_loop", lambda *given: order.append("loop") or build(*given))
    await run_turn(repo, [call("shell", command="true")], sandbox="bwrap", mode="auto")
    assert order == ["sandbox", "loop"]


@pytest.mark.bwrap
async def test_a_command_cannot_write_the_git_folder_of_a_nested_repository(repo):
    repo.write({"vendor/library/.git/config": "kept", "change.sh": "echo new > vendor/library/.git/config"})
    replies = [call("shell", command="sh change.sh")]
    engine = await run_turn(repo, replies, sandbox="bwrap", mode="auto")
    assert "Read-only file system" in logged(engine, ToolFinished)[0].text
    assert repo.read("vendor/library/.git/config") == b"kept"
