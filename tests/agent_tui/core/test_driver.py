import pytest

from agent_tui.core.driver import drive
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import BaseEvent, ToolStarted
from tests.support.engines import open_engine

SLEEP = call("shell", command="sleep 600")


async def test_the_turn_runs_to_its_end_and_a_follower_gets_every_event(repo):
    engine = await open_engine(repo, [call("glob", pattern="*"), say()])
    followed = []

    async def follow(items):
        followed.extend([item async for item in items if isinstance(item, BaseEvent)])

    async with drive(engine, follow):
        engine.start("Look.")
    assert engine.ending.status == "done"
    assert followed == engine.state.log
    assert not engine.store.in_use([engine.id])


async def test_a_follower_that_fails_cancels_the_turn(repo):
    engine = await open_engine(repo, [SLEEP], mode="auto")

    async def follow(items):
        async for item in items:
            if isinstance(item, ToolStarted):
                raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        async with drive(engine, follow):
            engine.start("Sleep.")
    assert engine.ending.reason == "interrupted"


async def test_an_error_in_the_block_closes_the_engine_without_waiting_for_the_turn(repo):
    engine = await open_engine(repo, [SLEEP], mode="auto")
    with pytest.raises(KeyError):
        async with drive(engine):
            engine.start("Sleep.")
            raise KeyError
    assert engine.ending.status == "interrupted"
    assert not engine.store.in_use([engine.id])
