import socket

import pytest

from agent_tui.models.scripted import call, say
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.events import ModelResponse, ToolStarted
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import ToolCall
from tests.support.engines import make_launcher, opened


@pytest.mark.bwrap
async def test_an_opening_that_the_store_fails_gives_its_ports_back(repo, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        settings = {"sandbox": "bwrap", "publish": [probe.getsockname()[1]]}
    async with opened(repo) as crashed:
        made = ToolCall(id="a", name="shell", arguments='{"command": "true"}', step=1)
        crashed.parts.journal.append(ModelResponse(model="m", calls=[made]))
        crashed.parts.journal.append(ToolStarted(step=1, tool="shell", title="true"))

    def refuse(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as full_disk, pytest.raises(StoreError):
        full_disk.setattr(Journal, "append", refuse)
        await make_launcher(repo, **settings).open(crashed.id)
    async with opened(repo, session=crashed.id, **settings) as engine:
        assert engine.state.steps[1].finished.outcome == "unknown"


async def test_a_prefetched_git_state_serves_only_the_next_sessions_main_agent(repo):
    launcher = make_launcher(repo, [call("delegate", task="Look."), *map(say, ("Seen.", "One.", "Two."))])
    launcher.prefetch_git_state()
    await launcher._git_state
    repo.write({"later.txt": ""})
    for _ in range(2):
        engine = await launcher.open()
        engine.send("Go.")
        await engine.wait()
        await engine.close()
    assert ["?? later.txt" in str(it) for it in launcher.model.requests] == [False, True, False, True]
