import asyncio
import time
from dataclasses import replace

import pytest

from agent_tui.core.signals import Notice
from agent_tui.models.scripted import ScriptedModel, call, say
from agent_tui.models.token_estimates import estimate_input
from agent_tui_sessions.events import Note, ToolStarted
from agent_tui_sessions.records import Usage
from tests.support.engines import logged, opened, run_turn, together, until

DOLLAR = Usage(input_tokens=1000, output_tokens=99_750)


def greedy(request):
    """Uses all the output that it is allowed, up to 2,000 tokens."""
    usage = Usage(
        input_tokens=estimate_input(request), output_tokens=min(2000, request.max_output_tokens or 2000)
    )
    return replace(call("shell", command=f"seq 800 # {len(request.messages)}"), usage=usage)


@pytest.mark.parametrize("limit", [0.015, 0.05, 0.3])
async def test_the_cost_limit_is_never_exceeded_and_small_ones_still_do_work(repo, limit):
    engine = await run_turn(repo, [greedy] * 50, max_cost=limit)
    assert engine.state.status == "limit"
    assert limit / 2 < engine.state.spent.cost_usd <= limit


async def test_an_ample_budget_sets_no_output_limit(repo):
    assert (await run_turn(repo, max_cost=50)).model.requests[0].max_output_tokens is None


async def test_the_step_limit_holds_inside_a_reply_and_the_model_is_warned(repo):
    reads = together(*(call("glob", pattern=f"*.{n}") for n in range(4)))
    engine = await run_turn(repo, [reads, reads], max_steps=5)
    assert (engine.state.status, len(logged(engine, ToolStarted))) == ("limit", 5)
    assert not engine.state.open_steps
    assert [note.topic for note in logged(engine, Note)] == ["limit"]


async def test_the_model_may_still_answer_after_its_last_step(repo):
    assert (await run_turn(repo, [call("glob", pattern="*"), say()], max_steps=1)).state.status == "done"


async def test_the_time_limit_ends_a_running_command(repo):
    engine = await run_turn(repo, [call("shell", command="sleep 600")], max_time=0.5)
    assert engine.state.status == "limit"
    assert "--max-time" in engine.error


async def test_a_blocking_budget_rolls_and_counts_only_its_own_profile(repo, store):
    store.add_spending(time.time() - 2 * 86_400, "default", 5)
    store.add_spending(time.time(), "work", 5)
    assert (await run_turn(repo, daily_budget={"usd": 1})).state.status == "done"
    blocked = await run_turn(repo, monthly_budget={"usd": 5})
    assert (blocked.state.status, blocked.model.requests) == ("limit", [])
    assert "monthly budget" in blocked.error


async def test_a_warning_budget_goes_on_and_alerts_once_when_it_is_crossed(repo, tmp_path):
    alerts = tmp_path / "alerts"
    settings = {
        "daily_budget": {"usd": 1.5, "action": "warn"},
        "budget_alert": f"echo $BUDGET_PERIOD >> {alerts}",
    }
    engine = await run_turn(
        repo, [replace(call("glob", pattern="*"), usage=DOLLAR)] * 3, context_window=10**6, **settings
    )
    assert engine.state.status == "done"
    assert ["daily budget" in it.text async for it in engine.subscribe() if isinstance(it, Notice)] == [True]
    assert await until(lambda: alerts.exists() and alerts.read_text()) == "daily\n"


async def test_loading_a_tool_does_not_make_the_history_look_dearer(repo):
    replies = [call("get_tool_schema", name="delegate")]
    session = (await run_turn(repo, [say("word " * 20_000)])).id
    await run_turn(repo, session=session)
    engine = await run_turn(repo, replies, session=session, max_cost=0.2)  # each call costs about 0.07
    assert engine.state.status == "done"


async def test_calls_that_were_being_written_when_the_user_interrupted_are_charged(repo):
    class Writing(ScriptedModel):
        async def complete(self, request, on_delta):
            on_delta("arguments", "x" * 35_000)
            engine.cancel()
            await asyncio.Event().wait()

    async with opened(repo, Writing()) as engine:
        engine.send("Write it.")
        assert await engine.wait() == "interrupted"
    assert engine.state.spent.estimated
    assert engine.state.spent.cost_usd > 0.1


async def test_a_call_that_is_interrupted_before_its_first_token_is_charged_for_its_input(repo):
    class Silent(ScriptedModel):
        async def complete(self, request, on_delta):
            engine.cancel()
            await asyncio.Event().wait()

    async with opened(repo, Silent()) as engine:
        engine.send("Think hard.")
        assert await engine.wait() == "interrupted"
    spent = engine.state.spent
    assert spent.estimated and spent.cost_usd > 0 and spent.usage.output_tokens == 0


async def test_a_plan_is_told_what_the_tightest_budget_leaves(repo, store):
    store.add_spending(time.time(), "default", 3)
    engine = await run_turn(repo, mode="plan", max_cost=9, daily_budget={"usd": 5})
    assert any("$2.00" in note.text for note in logged(engine, Note))
