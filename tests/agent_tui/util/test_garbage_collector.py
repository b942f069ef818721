import gc

from agent_tui.models.scripted import say
from agent_tui.util import garbage_collector
from tests.support.command_line import LOCAL, MODEL


def test_a_batch_run_collects_garbage_once_it_has_started(agent, monkeypatch):
    monkeypatch.setattr(garbage_collector, "pause", gc.disable)
    try:
        run = agent("-p", "Go.", *MODEL, *LOCAL, replies=[lambda _: say(f"Collecting: {gc.isenabled()}")])
    finally:
        gc.unfreeze()
        gc.enable()
    assert run.out == "Collecting: True\n"
