import asyncio
from dataclasses import replace

import pytest

from agent_tui.models.scripted import call, say
from agent_tui.models.token_estimates import estimate_input
from agent_tui_sessions.events import ToolFinished, ToolStarted, unwrapped
from agent_tui_sessions.records import Answer, Usage
from agent_tui_sessions.state import State
from tests.support.command_line import LOCAL, MODEL
from tests.support.engines import logged, next_approval, opened, run_turn, together, until

TASK = "Survey the pelicans."


def delegate(role=None, task=TASK):
    return call("delegate", task=task, role=role)


def sh(command):
    return call("shell", command=command)


def child_of(engine, step=1):
    return State(engine.state.steps[step].delegated)


def outcomes(state):
    return [step.finished and step.finished.outcome for step in state.steps.values()]


def add_role(home, name, text):
    (home / "roles").mkdir(exist_ok=True)
    (home / "roles" / f"{name}.md").write_text(text)


async def test_a_sub_agent_starts_fresh_and_only_its_answer_and_cost_come_back(repo, store):
    script = [delegate(), sh("echo detail > found.txt; cat found.txt"), say("Two pelicans."), say("Done.")]
    engine = await run_turn(repo, [replace(it, usage=Usage(input_tokens=10_000)) for it in script])
    _, child, _, parent = engine.model.requests
    assert [message.text for message in child.messages[1:]] == [TASK]
    assert "delegate" not in repr(child.tools)
    assert parent.messages[-1].text == "Two pelicans.\n[It changed: found.txt]"
    assert engine.state.spent.cost_usd == store.spending_since(0, "default") == pytest.approx(0.1)
    assert [info.id for info in store.sessions()] == [engine.id]


async def test_a_sub_agent_is_bound_by_the_parents_rules_and_cannot_delegate(repo):
    engine = await run_turn(repo, [delegate(), sh("touch ran"), delegate()], deny=["shell(touch *)"])
    assert outcomes(child_of(engine)) == ["denied", "invalid"]


async def test_a_read_only_role_cannot_write_even_in_auto_mode_without_a_sandbox(repo):
    script = [delegate("reviewer"), sh("touch a"), call("write_file", path="b", content=""), sh("ls")]
    assert outcomes(child_of(await run_turn(repo, script))) == ["denied", "denied", "ok"]


async def test_read_only_sub_agents_run_side_by_side(repo):
    meeting = asyncio.Barrier(2)

    async def meet(request):
        await asyncio.wait_for(meeting.wait(), 30)
        return say(f"About {request.messages[1].text}")

    engine = await run_turn(
        repo, [together(delegate("explorer", "one"), delegate("reviewer", "two")), meet, meet]
    )
    assert [result.text for result in logged(engine, ToolFinished)] == ["About one", "About two"]


async def test_a_role_sets_the_prompt_model_tools_and_ceiling(repo, home):
    add_role(
        home, "tally", "---\nmodel: openai/gpt-4o-mini\ntools: glob, grep\nmax_steps: 1\n---\nCount things."
    )
    engine = await run_turn(repo, [delegate("tally"), call("glob", pattern="*"), call("glob", pattern="*")])
    child = engine.model.requests[1]
    assert child.messages[0].text.endswith("Count things.")
    assert (child.model, [tool["name"] for tool in child.tools]) == (
        "openai/gpt-4o-mini",
        ["grep", "glob", "get_tool_schema"],
    )
    assert "stopped before it had finished" in logged(engine, ToolFinished)[0].text
    assert (engine.state.status, engine.model.requests[-1].model) == ("done", "openai/gpt-4o")


async def test_an_unknown_role_gets_the_list_and_so_does_the_schema(repo):
    engine = await run_turn(repo, [call("get_tool_schema", name="delegate"), delegate("poet")])
    assert all("explorer" in result.text for result in logged(engine, ToolFinished))


async def test_the_runs_step_limit_counts_sub_agents(repo):
    engine = await run_turn(repo, [delegate(), *(sh("true") for _ in range(9))], max_steps=3)
    assert engine.state.status == "limit"
    assert sum(isinstance(unwrapped(event), ToolStarted) for event in engine.state.log) == 3


async def test_parallel_sub_agents_stay_within_the_cost_limit_together(repo):
    async def greedy(request):
        await asyncio.sleep(0.01)
        usage = Usage(input_tokens=estimate_input(request), output_tokens=request.max_output_tokens)
        return replace(call("glob", pattern="*"), usage=usage)

    engine = await run_turn(
        repo, [together(*(delegate("reviewer") for _ in range(3))), *[greedy] * 9], max_cost=0.1
    )
    assert engine.state.status == "limit"
    assert 0.05 < engine.state.spent.cost_usd <= 0.1


async def test_a_sub_agents_approval_surfaces_and_survives_a_restart(repo):
    async with opened(repo, [delegate(), sh("echo once >> log")]) as first:
        first.send("Go.")
        request = await next_approval(first)
    assert (request.command, request.step, first.state.status) == ("echo once >> log", 1, "paused")
    async with opened(repo, [say("Logged.")], first.id) as later:
        later.decide(request.seq, Answer(approved=True))
        later.carry_on()
        assert await later.wait() == "done"
    assert repo.read("log") == b"once\n"
    assert logged(later, ToolFinished)[0].text.startswith("Logged.")


async def test_cancel_reaches_the_sub_agent_and_every_call_gets_its_result(repo):
    async with opened(
        repo, [delegate(), together(sh("touch began; sleep 600"), sh("touch later"))], mode="auto"
    ) as engine:
        engine.send("Go.")
        await until(lambda: repo.has("began"))
        engine.cancel()
        assert await engine.wait() == "interrupted"
    assert (outcomes(engine.state), outcomes(child_of(engine))) == (["cancelled"], ["cancelled", "cancelled"])


async def test_after_a_crash_the_sub_agent_goes_on_and_repeats_nothing(repo, store):
    async with opened(repo, [delegate(), sh("echo once >> log; sleep 600")], mode="auto") as engine:
        engine.send("Go.")
        await until(lambda: repo.has("log"))
        at_the_crash = engine.state.seq
    store.db.execute("DELETE FROM events WHERE seq > ?", [at_the_crash])
    resumed = await run_turn(repo, prompt=None, session=engine.id)
    assert (outcomes(resumed.state), outcomes(child_of(resumed))) == (["ok"], ["unknown"])
    assert repo.read("log") == b"once\n"


def test_batch_reports_what_sub_agents_changed_and_were_refused(agent):
    flags = ("--batch", *MODEL, *LOCAL, "--output", "json", "--ask", "shell(rm *)", "--on-ask", "deny")
    result = agent(*flags, "Go.", replies=[delegate(), sh("touch made"), sh("rm made")]).result
    assert (result["changed_files"], result["denied"], result["steps"]) == (["made"], ["shell rm made"], 3)


async def test_sub_agents_side_by_side_cannot_pass_the_step_limit(repo):
    readers = together(*(delegate("reviewer") for _ in range(3)))
    engine = await run_turn(repo, [readers, *(sh(f"ls -d . # {n}") for n in range(9))], max_steps=4)
    assert sum(isinstance(unwrapped(event), ToolStarted) for event in engine.state.log) == 4


async def test_a_sub_agent_is_told_when_the_runs_limit_is_near(repo):
    engine = await run_turn(repo, [delegate(), *(sh(f"echo {n}") for n in range(3))], max_steps=5)
    assert "limit on steps" in engine.model.requests[-2].messages[-1].text
