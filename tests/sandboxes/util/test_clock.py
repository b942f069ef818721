import asyncio
import subprocess
import time

import pytest

from agent_tui.models.scripted import call, say
from agent_tui_sandboxes.util import clock
from agent_tui_sessions.events import ToolFinished
from tests.support.engines import logged, opened, until


@pytest.fixture
def suspend(monkeypatch):
    """Moves the system's clock on by an hour, as the process finds it on waking."""
    real = time.monotonic
    monkeypatch.setattr(clock, "now", clock._Clock().read)
    return lambda: monkeypatch.setattr(time, "monotonic", lambda: real() + 3600)


async def test_no_limit_expires_over_a_suspension(suspend):
    result, expired = asyncio.get_running_loop().create_future(), []
    timer = clock.Timer(600, lambda: expired.append(True))
    waits = asyncio.gather(clock.wait([result], 600), clock.wait_for(result, 600))
    await asyncio.sleep(0)
    suspend()
    await asyncio.sleep(0.01)
    result.set_result("built")
    timer.cancel()
    assert (await waits, expired) == ([True, "built"], [])


async def test_limits_still_expire_after_a_suspension(suspend):
    never = asyncio.get_running_loop().create_future()
    asyncio.get_running_loop().call_soon(suspend)
    assert not await clock.wait([never], 0.01)
    with pytest.raises(TimeoutError):
        await clock.wait_for(never, 0.01)


def test_a_process_is_killed_at_its_limit():
    with (
        subprocess.Popen(["sleep", "600"]) as process,
        pytest.raises(TimeoutError),
        clock.kill_after(process, 0.01),
    ):
        process.wait()


async def test_a_command_and_its_turn_outlast_a_suspension(repo, suspend):
    command = "touch started; until [ -e go ]; do sleep 0.01; done; echo built"
    async with opened(
        repo, [call("shell", command=command), say("Done.")], mode="auto", max_time=600
    ) as engine:
        engine.send("Build it.")
        await until((repo.path / "started").exists)
        suspend()
        await asyncio.sleep(0.05)
        repo.write({"go": ""})
        await engine.wait()
    (finished,) = logged(engine, ToolFinished)
    assert ("built" in finished.text, "Timed out" in finished.text, engine.state.status) == (
        True,
        False,
        "done",
    )
