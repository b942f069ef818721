import json
from dataclasses import replace

import pytest

from agent_tui.core.context import View
from agent_tui.errors import UsageError
from agent_tui.models.protocol import ModelError, Reply
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import Compacted, SideCall, ToolFinished
from tests.support.engines import logged, opened, together
from tests.support.strict_model import StrictModel


def numbers(count):
    return call("shell", command=f"seq 1000 {1000 + count}")


async def work(repo, replies, real_window, prompts=("Rename the walrus module.",), session=None, **settings):
    model = StrictModel(replies, real_window)
    async with opened(repo, model, session, mode="auto", **settings) as engine:
        for prompt in prompts:
            engine.send(prompt)
            await engine.wait()
    return engine


def sent(engine):
    return "\n".join(message.text for message in engine.model.requests[-1].messages)


async def test_old_output_is_masked_first_and_rarely_and_the_log_keeps_it(repo):
    engine = await work(repo, [numbers(880 + n) for n in range(40)], 30_000, context_window=30_000)
    assert engine.state.status == "done"
    assert [it.kind for it in logged(engine, Compacted)] in (["mask"], ["mask"] * 2, ["mask"] * 3)
    assert not engine.model.overflows
    assert all("1450" in result.text for result in logged(engine, ToolFinished))
    assert "1450" in engine.model.requests[-1].messages[-1].text


async def test_a_summary_keeps_the_task_the_plan_the_files_and_the_open_errors(repo):
    opening = together(
        call("update_plan", steps=[{"text": "Find the imports", "status": "in_progress"}]),
        call("write_file", path="tusk.py", content="x"),
        call("shell", command="echo no-such-fixture; false"),
    )
    filler = [replace(call("glob", pattern=f"*.{n}"), text="I wonder. " * 200) for n in range(15)]
    engine = await work(repo, [opening, *filler], 8000, context_window=8000)
    assert engine.state.status == "done"
    assert logged(engine, SideCall)[0].charge.cost_usd > 0
    record = engine.model.requests[-1].messages[1].text
    assert all(
        fact in record
        for fact in ("Rename the walrus module.", "Find the imports", "tusk.py", "no-such-fixture")
    )


async def test_an_overflow_is_recovered_where_the_window_is_unknown(repo):
    engine = await work(repo, [numbers(890 + n) for n in range(25)], 9000, model="openai/unlisted")
    assert engine.state.status == "done"
    assert 0 < engine.model.overflows <= 3


async def test_a_history_many_times_the_window_is_summarised_in_pieces(repo):
    large = await work(repo, [say("long " * 1500)] * 20, 10**6, prompts=[f"Question {n}." for n in range(20)])
    small = await work(repo, [], 5000, prompts=["And now?"], session=large.id)
    assert small.state.status == "done"
    assert len(logged(small, SideCall)) > 3
    assert "Question 0." in sent(small)
    assert "And now?" in sent(small)


async def test_results_that_alone_exceed_the_window_are_shortened(repo):
    engine = await work(repo, [together(*(numbers(2495 + n) for n in range(6)))], 6000, context_window=6000)
    assert engine.state.status == "done"
    assert "3500" in engine.model.requests[-1].messages[-1].text


async def test_a_message_too_large_for_the_window_fails_clearly_and_the_session_goes_on(repo):
    failed = await work(repo, [], 5000, prompts=["word " * 20_000])
    assert "shorter message" in failed.error
    later = await work(repo, [], 5000, prompts=["Something small."], session=failed.id)
    assert later.state.status == "done"


async def test_compact_on_request_shrinks_what_the_context_report_shows(repo):
    async with opened(repo, StrictModel([numbers(2000)] * 3), mode="auto") as engine:
        with pytest.raises(UsageError, match="nothing"):
            engine.compact()
        engine.send("Count.")
        await engine.wait()
        before = dict(engine.context_report())
        engine.compact()
        await engine.wait()
        after = dict(engine.context_report())
    assert before["Tool results"] > 5000 > sum(after.values())
    assert "Summary" in after
    assert "Count." in json.dumps(
        [it.text for it in View.of(engine.state.events, engine.store.blob).messages]
    )


@pytest.mark.parametrize("known", [None, 6000])
async def test_a_call_that_alone_exceeds_the_window_is_summarised(repo, known):
    large = call("write_file", path="tusk.txt", content="ivory\n" * 5000)
    engine = await work(repo, [large], 6000, context_window=known)
    assert engine.state.status == "done"
    assert all(fact in sent(engine) for fact in ("Rename the walrus module.", "tusk.txt"))


async def test_a_blank_summary_does_not_erase_the_conversation(repo):
    async with opened(repo, [say("It is in tusk.py."), Reply(finish="length")]) as engine:
        engine.send("Find it.")
        await engine.wait()
        engine.compact()
        await engine.wait()
    assert "It is in tusk.py." in logged(engine, Compacted)[0].summary


async def test_a_long_task_gets_the_room_that_the_rest_of_the_record_leaves(repo):
    task = "Be careful. " * 100 + "Never touch the otters. " + "Be careful. " * 100
    filler = [replace(call("glob", pattern=f"*.{n}"), text="I wonder. " * 200) for n in range(12)]
    engine = await work(repo, filler, 8000, prompts=[task], context_window=8000)
    assert task in logged(engine, Compacted)[-1].memory


@pytest.mark.parametrize(("refusals", "status"), [(1, "done"), (2, "failed")])
async def test_a_refused_request_that_cannot_shrink_is_tried_once_more(repo, refusals, status):
    engine = await work(repo, [ModelError("overflow", "Too long.")] * refusals, 10**6)
    assert engine.state.status == status
