from dataclasses import replace

import pytest

from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import parse_event
from tests.support.engines import run_turn

LOOK = call("glob", pattern="*")
WRITE = call("write_file", path="new.txt", content="x")


@pytest.mark.parametrize(
    ("replies", "settings", "status", "reason"),
    [
        ([say()], {}, "done", None),
        ([LOOK, LOOK], {"max_steps": 1}, "limit", "step_limit"),
        ([call("shell", command="sleep 600")], {"max_time": 0.1}, "limit", "time_limit"),
        ([], {"max_cost": 0.0001}, "limit", "cost_limit"),
        ([], {"daily_budget": {"usd": 0.0001}}, "limit", "budget"),
        ([WRITE], {"mode": "ask", "batch": True, "on_ask": "pause"}, "paused", "approval_needed"),
        ([replace(say(), finish="length")] * 4, {}, "failed", "output_limit"),
        ([replace(say(), finish="content_filter")], {}, "failed", "content_filter"),
        ([], {"hooks": [{"on": "prompt", "command": "exit 2"}]}, "failed", "prompt_blocked"),
    ],
)
async def test_the_end_of_a_turn_is_stored_with_its_reason(repo, replies, settings, status, reason):
    engine = await run_turn(repo, replies, **settings)
    ending = engine.store.events(engine.id)[-1]
    assert (ending.status, ending.reason) == (status, reason)


def test_an_end_that_was_stored_without_a_reason_or_with_a_later_one_still_opens():
    assert parse_event('{"type": "turn_ended", "status": "limit"}').reason is None
    assert parse_event('{"type": "turn_ended", "status": "limit", "reason": "new"}').reason == "new"
