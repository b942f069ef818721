from dataclasses import replace

import pytest

from agent_tui.errors import UsageError
from agent_tui.models.protocol import ModelError
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import ModelFailed, ModelResponse, Routed
from agent_tui_sessions.records import Usage
from tests.support.engines import logged, opened, run_turn

CLAUDE = "anthropic/claude-sonnet-4-5"


def busy(**more):
    return ModelError("server", "Overloaded.", retry_after=0.001, **more)


async def test_a_retry_is_logged_with_its_wait(repo):
    engine = await run_turn(repo, [busy(), say("Through.")])
    assert [(it.kind, it.retry_in) for it in logged(engine, ModelFailed)] == [("server", 0.001)]
    assert engine.state.status == "done"


async def test_a_bad_key_stops_at_once_and_the_run_can_be_continued(repo):
    failed = await run_turn(repo, [ModelError("auth", "Check OPENAI_API_KEY.")] * 3)
    assert (failed.state.status, failed.error, len(failed.model.requests)) == (
        "failed",
        "Check OPENAI_API_KEY.",
        1,
    )
    assert (await run_turn(repo, prompt=None, session=failed.id)).state.status == "done"


async def test_a_failing_model_gives_way_to_its_fallback_which_is_not_sent_to_the_same_endpoint(repo):
    engine = await run_turn(repo, [busy()] * 3, fallback_models=[CLAUDE])
    last = engine.model.requests[-1]
    assert (last.model, last.api_base) == (CLAUDE, None)
    assert logged(engine, ModelResponse)[0].model == CLAUDE


async def test_every_call_is_charged_and_an_estimate_is_marked(repo):
    answer = replace(say(), usage=Usage(input_tokens=100_000, cached_tokens=40_000, output_tokens=1000))
    engine = await run_turn(repo, [busy(usage=Usage(input_tokens=4000)), answer])
    assert engine.state.spent.cost_usd == pytest.approx((64_000 * 2.5 + 40_000 * 1.25 + 1000 * 10) / 1e6)
    assert engine.state.spent.estimated


async def test_an_unknown_price_is_unknown_until_it_is_configured(repo):
    answer = replace(say(), usage=Usage(input_tokens=1_000_000))
    assert (await run_turn(repo, [answer], model="openai/ours")).state.spent.cost_usd is None
    with pytest.raises(UsageError, match="price of openai/ours"):
        await run_turn(repo, model="openai/ours", max_cost=1)
    priced = await run_turn(
        repo, [answer], model="openai/ours", prices={"openai/ours": {"input": 2, "output": 8}}
    )
    assert priced.state.spent.cost_usd == 2


async def test_a_switch_of_model_and_effort_carries_over_to_a_resumed_session(repo):
    first = await run_turn(repo)
    async with opened(repo, session=first.id) as engine:
        engine.set_model("openai/gpt-4o-mini")
        engine.set_effort("high")
    [request] = (await run_turn(repo, session=first.id, model=None, api_base=None)).model.requests
    assert (request.model, request.effort, request.api_base) == (
        "openai/gpt-4o-mini",
        "high",
        "http://scripted.invalid",
    )


async def test_auto_takes_model_effort_and_ceiling_from_the_table(repo):
    engine = await run_turn(
        repo,
        [call("glob", pattern="*")] * 5,
        prompt="Where is the config file?",
        model="auto",
        models={"main": "openai/gpt-4o", "fast": "openai/gpt-4o-mini"},
        routes={"lookup": {"model": "fast", "effort": "low", "max_steps": 2}},
    )
    assert [(it.category, it.model) for it in logged(engine, Routed)] == [("lookup", "openai/gpt-4o-mini")]
    assert {(it.model, it.effort) for it in engine.model.requests} == {("openai/gpt-4o-mini", "low")}
    assert engine.state.status == "limit"
