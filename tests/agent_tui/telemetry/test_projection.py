import json
from dataclasses import replace

import pytest

from agent_tui.models.protocol import ModelError
from agent_tui.models.scripted import call, say
from agent_tui.telemetry.environment import TelemetryConfig
from agent_tui.telemetry.stored import spans_of
from agent_tui_sessions import events as kinds
from agent_tui_sessions.journal import fork
from agent_tui_sessions.records import Answer, Charge, Usage
from agent_tui_sessions.store import SessionInfo
from tests.support.engines import opened, run_turn
from tests.support.logs import calls, result, turn, write_log

INFO = SessionInfo("0123456789ab", "project", status="done")
KEY = "sk-ant-" + "k3y" * 12
PRICED = Charge(usage=Usage(input_tokens=100, output_tokens=7, cached_tokens=60), cost_usd=0.25)


def projected(events, info=INFO, **config):
    """An event without a time of its own comes a second after the last."""
    log = []
    for seq, event in enumerate(events, 1):
        log.append(event.model_copy(update={"seq": seq, "at": event.at or (log[-1].at if log else 100) + 1}))
    return list(spans_of(info, log, TelemetryConfig(**config)))


def of_engine(engine, **config):
    return list(spans_of(engine.info, engine.state.log, TelemetryConfig(**config)))


def tree(spans, parent=None, depth=0):
    """One line a span. Each must lie within its parent."""
    lines = []
    for span in sorted(spans, key=lambda it: it.start):
        if span.parent_id == (parent and parent.span_id):
            assert parent is None or parent.start <= span.start <= span.end <= parent.end
            assert parent is None or parent.trace_id == span.trace_id
            outcome = span.attributes.get("agent_tui.outcome")
            lines.append("  " * depth + span.name + (f": {outcome}" if outcome else ""))
            lines += tree(spans, span, depth + 1)
    assert depth or len(lines) == len(spans) == len({span.span_id for span in spans})
    return lines


def named(spans, name):
    return next(span for span in spans if span.name == name)


async def test_a_turn_holds_its_calls_steps_checks_and_sub_agents(repo):
    replies = [
        ModelError("rate_limit", "Slow down.", retry_after=0),
        call("delegate", task="Look around.", role="explorer"),
        call("read_file", path="README.md"),
        say("It is a sample."),
        call("shell", command="touch made; exit 3"),
        say(),
    ]
    spans = of_engine(await run_turn(repo, replies, check="test -e made"))
    assert tree(spans) == [
        "invoke_agent agent-tui: done",
        "  chat gpt-4o: rate_limit",
        "  chat gpt-4o",
        "  execute_tool delegate: ok",
        "    invoke_agent explorer: done",
        "      chat gpt-4o",
        "      execute_tool read_file: ok",
        "      chat gpt-4o",
        "  chat gpt-4o",
        "  execute_tool shell: error",
        "  chat gpt-4o",
        "  check: passed",
    ]
    assert [span.error for span in spans if span.error] == ["rate_limit", "nonzero_exit"]
    assert named(spans, "execute_tool shell").attributes["process.exit.code"] == 3
    costs = [span.attributes.get("gen_ai.usage.cost", 0) for span in spans]
    assert spans[-1].attributes["agent_tui.total.cost_usd"] == pytest.approx(sum(costs)) != 0


def test_a_call_has_the_names_of_the_conventions():
    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as known

    reply = kinds.ModelResponse(model="xai/grok-4.7", charge=PRICED, seconds=0.5)
    spans = projected([*turn("Hi")[:3], reply, kinds.TurnEnded(status="done")])
    chat = named(spans, "chat grok-4.7")
    assert chat.end - chat.start == 0.5
    assert chat.attributes["gen_ai.provider.name"] == known.GenAiProviderNameValues.X_AI.value
    assert chat.attributes[known.GEN_AI_USAGE_INPUT_TOKENS] == 100
    assert chat.attributes[known.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS] == 60
    used = {name for span in projected(turn("Hi"), content=True) for name in span.attributes}
    assert {name for name in used if name.startswith("gen_ai.")} - set(map(str, vars(known).values())) == {
        "gen_ai.usage.cost"
    }


def test_an_unknown_price_is_left_out_and_not_zero():
    reply = kinds.ModelResponse(model="m", charge=Charge(cost_usd=None))
    spans = projected([kinds.UserMessage(text="Hi"), reply, kinds.TurnEnded(status="done")])
    assert [name for span in spans for name in span.attributes if "cost" in name] == []


async def test_a_paused_turn_goes_on_in_a_trace_of_its_own(repo):
    replies = [call("delegate", task="Make it."), call("shell", command="true")]
    paused = await run_turn(repo, replies, mode="edit", batch=True)
    async with opened(repo, [], paused.id, batch=True) as engine:
        engine.decide(min(engine.state.approvals), Answer(approved=True))
        engine.carry_on()
        await engine.wait()
    spans = of_engine(engine)
    assert tree(spans) == [
        "invoke_agent agent-tui: paused",
        "  chat gpt-4o",
        "  execute_tool delegate: paused",
        "    invoke_agent general: paused",
        "      chat gpt-4o",
        "      approval shell: waiting",
        "invoke_agent agent-tui: done",
        "  execute_tool delegate: ok",
        "    invoke_agent general: done",
        "      approval shell: approved",
        "      execute_tool shell: ok",
        "      chat gpt-4o",
        "  chat gpt-4o",
    ]
    first, second = (span for span in spans if span.parent_id is None)
    assert first.trace_id != second.trace_id
    assert (second.attributes["agent_tui.turn"], second.attributes["agent_tui.resumed"]) == (1, True)
    assert [span.operation for span in spans if span.is_whole].count("approval") == 1


def test_an_answer_given_days_later_belongs_to_the_resumed_turn_and_says_how_long_it_took():
    request = kinds.ApprovalRequested(step=1, tool="shell", title="make", why="", at=200)
    answer = kinds.Decided(step=1, allowed=False, by="user", request=3, at=90_200)
    rest = [kinds.TurnResumed(), result(1, outcome="rejected", ran=False), kinds.TurnEnded(status="done")]
    spans = projected([*turn("Hi")[:2], request, kinds.TurnEnded(status="paused"), answer, *rest])
    assert tree(spans)[3:] == [
        "invoke_agent agent-tui: done",
        "  approval shell: rejected",
        "  execute_tool shell: rejected",
    ]
    assert spans[3].attributes["agent_tui.approval.waited"] == 90_000
    assert not any(span.error for span in spans)


def test_a_crashed_turn_ends_with_its_last_sign_of_life():
    before = [*turn("Hi")[:2], kinds.ToolStarted(step=1, tool="shell", title="make", at=110)]
    spans = projected([*before, result(1, outcome="unknown", at=90_000), *turn("Again")])
    assert tree(spans)[:3] == ["invoke_agent agent-tui: crashed", "  chat m", "  execute_tool shell: unknown"]
    assert (spans[2].end, spans[2].error) == (110, "crashed")
    assert tree(projected(before))[-1] == "  execute_tool shell: crashed"
    assert [span.name for span in projected(before, replace(INFO, status="running"))] == ["chat m"]


def test_a_compaction_holds_its_calls_in_a_turn_or_between_two():
    summary = [
        kinds.SideCall(purpose="summary", model="m", seconds=0.5),
        kinds.SideCall(purpose="summary", model="m", seconds=0.5),
        kinds.Compacted(kind="summary", upto_seq=1, tokens_before=900, tokens_after=90),
    ]
    mask = kinds.Compacted(kind="mask", upto_seq=1)
    spans = projected(
        [kinds.UserMessage(text="Hi"), mask, *summary, kinds.TurnEnded(status="done"), *summary]
    )
    assert tree(spans) == [
        *["invoke_agent agent-tui: done", "  compact: done", "  compact: done", "    chat m", "    chat m"],
        *["compact: done", "  chat m", "  chat m"],
    ]
    assert spans[-1].attributes["agent_tui.compaction.tokens_after"] == 90


@pytest.mark.parametrize("upto_seq", [2, 3, 5])
def test_a_fork_tells_nothing_that_it_has_copied(store, upto_seq):
    journal = fork(store, write_log(store, turn("First")), upto_seq)
    for event in (kinds.UserMessage(text="Second"), kinds.TurnEnded(status="done")):
        journal.append(event)
    journal.close()
    (span,) = spans_of(journal.info, journal.state.log, TelemetryConfig())
    assert (span.attributes["agent_tui.turn"], span.attributes["agent_tui.forked_from"]) == (
        2,
        journal.info.parent_id,
    )


def talkative(word):
    """A log with the word in every place where a user, a model or a file can put text."""
    delegation = calls(3, name="delegate", arguments=json.dumps({"role": f"the {word}"}))
    return [
        kinds.Configured(workspace=word, model="m", mode="ask", sandbox="local", more={"check": word}),
        kinds.UserMessage(text=word),
        kinds.Note(topic="drift", text=word),
        kinds.ModelFailed(model="m", kind="request", message=word),
        calls(1, arguments=json.dumps({"command": word})).model_copy(
            update={"text": word, "reasoning": word}
        ),
        kinds.ApprovalRequested(step=1, tool="shell", title=word, why=word, command=word),
        kinds.Decided(step=1, allowed=True, by="user", request=6, answer=Answer(approved=True, reason=word)),
        kinds.Decided(step=1, allowed=False, by="policy", subject=word, rule=word),
        result(1, word, title=word, diff=word, details={"cwd": word, "exit_code": word}),
        kinds.UserMessage(text=word, steering=True),
        calls(2, name=f"cat {word}"),
        result(2, tool=f"cat {word}", outcome="invalid"),
        delegation,
        kinds.Delegated(step=3, event=kinds.UserMessage(text=word, seq=1, at=114)),
        kinds.Compacted(kind="summary", upto_seq=1, summary=word, memory=word),
        kinds.Checked(command=word, exit_code=1, output=word, changed_tests=[word]),
        kinds.TurnEnded(status="failed", error=word),
    ]


def test_no_content_is_in_a_span_by_default():
    spans = projected(talkative("capybara"))
    assert len(spans) == 12 and "capybara" not in repr(spans)


def test_content_that_was_asked_for_is_redacted_and_cut_short():
    spans = projected(talkative(f"capybara {KEY} " + "x" * 50_000), content=True)
    chat = next(span for span in spans if "gen_ai.output.messages" in span.attributes)
    (reply,) = json.loads(chat.attributes["gen_ai.output.messages"])
    assert [part["type"] for part in reply["parts"]] == ["reasoning", "text", "tool_call"]
    assert json.loads(chat.attributes["gen_ai.input.messages"])[0]["parts"][0]["content"].startswith(
        "capybara"
    )
    assert spans[-1].message.startswith("capybara [REDACTED:secret]") and len(spans[-1].message) < 17_000
    assert KEY not in repr(spans)


def test_what_a_secret_file_holds_is_never_content():
    reading = calls(1, name="read_file", arguments='{"path": ".env"}')
    events = [
        kinds.UserMessage(text="Hi"),
        reading,
        result(1, "PIN=capybara", tool="read_file"),
        *turn("")[3:],
    ]
    spans = projected(events, content=True)
    assert ".env" in repr(spans) and "capybara" not in repr(spans)
