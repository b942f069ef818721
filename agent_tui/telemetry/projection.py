"""Turns a session's events into spans, one event at a time, whether live or stored."""

import json
from collections.abc import Iterator

from agent_tui.core.totals import begins_work
from agent_tui_sessions.events import (
    ApprovalRequested,
    Charged,
    Checked,
    Compacted,
    Configured,
    Decided,
    Delegated,
    Event,
    ModelFailed,
    ModelResponse,
    Note,
    Routed,
    SideCall,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    TurnResumed,
    UserMessage,
    charge_of,
)
from agent_tui_sessions.records import Charge, ToolCall
from agent_tui_sessions.store import SessionInfo

from . import attributes as conventions
from .content import NoContent
from .environment import Parent
from .spans import OUTCOME, Attributes, Span, SpanEvent, trace_root

MAX_SPAN_EVENTS = 128


class ModelCallSpans:
    """Builds the spans of model calls, and of the compactions that contain some of them."""

    def __init__(self, content: NoContent) -> None:
        self._content = content
        self._compaction: Span | None = None

    def feed(self, parent: Span, event: Charged | Compacted) -> Iterator[Span]:
        if isinstance(event, Compacted):
            span = self._compaction or parent.child("compact", event.seq, event.at)
            self._compaction = None
            yield span.ended(event.at, conventions.of_compaction(event))
            return
        if isinstance(event, SideCall) and event.purpose == "summary" and self._compaction is None:
            self._compaction = parent.child("compact", event.seq, event.at - event.seconds)
        if self._compaction:
            self._compaction.end = event.at
        yield self._chat(self._compaction or parent, event)

    def close(self) -> Iterator[Span]:
        span, self._compaction = self._compaction, None
        if span:
            yield span.ended(span.end, {OUTCOME: "unfinished"})

    def _chat(self, parent: Span, call: Charged) -> Span:
        attributes, error = conventions.of_call(call)
        span = parent.child("chat", call.seq, call.at - call.seconds, attributes["gen_ai.request.model"])
        if isinstance(call, ModelResponse):
            attributes |= self._content.of_call(call)
        elif isinstance(call, ModelFailed):
            span.message = self._content.text(call.message)
        return span.ended(call.at, attributes, error)


class AgentSpans:
    """Builds the spans of the main agent or of a sub-agent.

    Each span lies between one `open` and `close`. A step that continues after a resume gets a new span.
    """

    def __init__(self, name: str, content: NoContent) -> None:
        self._name = name
        self._content = content
        self._model_calls = ModelCallSpans(content)
        self._calls: dict[int, ToolCall] = {}  # those without a result, by step
        self._requests: dict[int, ApprovalRequested] = {}  # those without an answer, by seq
        self._sub_agents: dict[int, AgentSpans] = {}
        # These are reset between `close` and `open`.
        self._span: Span | None = None
        self._steps: dict[int, Span] = {}
        self._charges: list[Charge] = []

    @property
    def is_open(self) -> bool:
        return self._span is not None

    def open(self, parent: Span, event: Event, attributes: Attributes) -> None:
        self._span = parent.child("invoke_agent", event.seq, event.at, self._name)
        self._span.attributes = {"gen_ai.agent.name": self._name, **attributes}
        self._charges = []

    def close(self, status: str, at: float | None = None, message: str | None = None) -> Iterator[Span]:
        """Ends all open spans. Without `at`, they end at the last activity."""
        span = self._span
        if span is None:
            return
        at = at or span.end
        yield from self._model_calls.close()
        for number in list(self._steps):
            yield from self._close_sub_agent(number, status, at)
            yield _unfinished(self._steps.pop(number).ended(at, {OUTCOME: status}))
        for request in self._requests.values():
            yield _unfinished(self._approval(span, request, at, "waiting"))
        self._span = None
        attributes, error = conventions.of_turn(status, self._charges)
        span.message = self._content.text(message)
        yield span.ended(at, attributes | self._content.of_turn(), error)

    def feed(self, event: Event) -> Iterator[Span]:
        turn = self._span
        assert turn, "`open` comes before `feed`"
        event = self._content.observe(event)
        if charge := charge_of(event):
            self._charges.append(charge)
        if _is_activity(event):
            turn.end = max(turn.end, event.at)
        if len(turn.events) < MAX_SPAN_EVENTS and (
            span_event := self._span_event(event, max(event.at, turn.start))
        ):
            turn.events.append(span_event)
        yield from self._spans(turn, event)

    def _spans(self, turn: Span, event: Event) -> Iterator[Span]:
        match event:
            case ModelResponse() | ModelFailed() | SideCall() | Compacted():
                self._note_model(turn, event)
                yield from self._model_calls.feed(turn, event)
            # A sub-agent's request gets its span from the sub-agent's own log.
            case ApprovalRequested() if event.kind != "delegated":
                self._requests[event.seq] = event
            case Decided(request=int(seq)) if seq in self._requests:
                outcome = "approved" if event.allowed else "rejected"
                yield self._approval(turn, self._requests.pop(seq), event.at, outcome, event)
            case ToolStarted():
                self._step(turn, event.step, event.tool, event.at)
            case ToolFinished():
                yield from self._finish_step(turn, event)
            case Delegated():
                yield from self._delegate(turn, event)
            case Checked():
                yield self._check(turn, event)
            case TurnEnded():
                yield from self.close(event.status, event.at, event.error)

    def _note_model(self, turn: Span, event: Event) -> None:
        if isinstance(event, ModelResponse | ModelFailed):
            turn.attributes |= conventions.of_model(event.model)
        if isinstance(event, ModelResponse):
            self._calls |= {call.step: call for call in event.calls}

    def _span_event(self, event: Event, at: float) -> SpanEvent | None:
        facts: Attributes
        match event:
            case UserMessage(steering=True):
                name, facts, text = "steered", {}, event.text
            case Note():
                name, facts, text = "note", {"topic": event.topic}, event.text
            case Routed():
                name, facts, text = "routed", {"category": event.category, "model": event.model}, ""
            case Decided(allowed=False, request=None):
                name, facts, text = "refused", {"step": event.step}, f"{event.subject} ({event.rule})"
            case _:
                return None
        facts |= {"text": shown} if (shown := self._content.text(text)) else {}
        return SpanEvent(f"agent_tui.{name}", at, {f"agent_tui.{key}": value for key, value in facts.items()})

    def _step(self, turn: Span, number: int, tool: str, start: float) -> Span:
        if number not in self._steps:
            span = self._steps[number] = turn.child(
                "execute_tool", number, start, conventions.safe_name(tool)
            )
            span.attributes = conventions.of_step(number, tool)
            if call := self._calls.get(number):
                span.attributes["gen_ai.tool.call.id"] = call.id
                span.attributes["gen_ai.tool.call.arguments"] = self._content.text(call.arguments)
        return self._steps[number]

    def _finish_step(self, turn: Span, result: ToolFinished) -> Iterator[Span]:
        span = self._step(turn, result.step, result.tool, result.at - result.seconds)
        for request in list(self._requests.values()):
            if request.step == result.step and request.kind == "call":
                yield self._approval(turn, self._requests.pop(request.seq), result.at, "dropped")
        # Reads that ran side by side are logged together, so the event's own time may be too late.
        end = max(span.end, min(span.start + result.seconds, result.at))
        yield from self._close_sub_agent(result.step, "interrupted", end)
        for known in (self._steps, self._calls, self._sub_agents):
            known.pop(result.step, None)
        attributes, error = conventions.of_result(result)
        attributes["gen_ai.tool.call.result"] = self._content.text(result.text)
        yield span.ended(end, attributes, error)

    def _delegate(self, turn: Span, event: Delegated) -> Iterator[Span]:
        step = self._step(turn, event.step, "delegate", event.at)
        step.end = max(step.end, event.at if _is_activity(event) else 0)
        if event.step not in self._sub_agents:
            role = _role(self._calls.get(event.step))
            self._sub_agents[event.step] = AgentSpans(role, self._content.for_sub_agent())
        sub_agent = self._sub_agents[event.step]
        if not sub_agent.is_open:
            sub_agent.open(step, event, {"agent_tui.step": event.step})
        yield from sub_agent.feed(event.event)

    def _close_sub_agent(self, step: int, status: str, at: float) -> Iterator[Span]:
        if step in self._sub_agents:
            yield from self._sub_agents[step].close(status, at)

    def _approval(
        self, turn: Span, request: ApprovalRequested, at: float, outcome: str, answer: Decided | None = None
    ) -> Span:
        span = turn.child("approval", request.seq, request.at, conventions.safe_name(request.tool))
        attributes = conventions.of_approval(request, answer, at, outcome)
        return span.ended(at, attributes | {"agent_tui.title": self._content.text(request.title)})

    def _check(self, turn: Span, event: Checked) -> Span:
        attributes, error = conventions.of_check(event)
        attributes["agent_tui.check.command"] = self._content.text(event.command)
        attributes["agent_tui.check.output"] = self._content.text(event.output)
        return turn.child("check", event.seq, event.at - event.seconds).ended(event.at, attributes, error)


def _is_activity(event: Event) -> bool:
    """Whether the event counts towards a turn's duration. What recovery logs after a crash does not."""
    if isinstance(event, Delegated):
        return _is_activity(event.event)
    if isinstance(event, ToolFinished):
        return event.seconds > 0
    return isinstance(event, Charged | ToolStarted | ApprovalRequested | Checked | Compacted | TurnEnded)


def _unfinished(span: Span) -> Span:
    span.is_whole = False
    return span


def _role(call: ToolCall | None) -> str:
    try:
        return conventions.safe_name(json.loads(call.arguments if call else "{}").get("role") or "general")
    except (ValueError, AttributeError):
        return "unknown"


class Projection:
    """Builds a session's spans. Each turn is one trace, and resuming a turn starts another."""

    def __init__(self, info: SessionInfo, parent: Parent | None, content: NoContent) -> None:
        self._info = info
        self._parent = parent
        self._agent = AgentSpans(conventions.AGENT, content)
        self._between_turns = ModelCallSpans(content)  # as for /compact
        self._held: list[Event] = []  # events between turns, which go into the next one
        self._settings: Attributes = {}
        self._turn = 0

    def feed(self, event: Event) -> list[Span]:
        """The spans that this event ends. Events that a fork copied from its parent give none."""
        spans = list(self._follow(event))
        copied = self._info.fork_seq or 0
        if event.seq == copied:
            self.finish()
        return spans if event.seq > copied else []

    def finish(self) -> list[Span]:
        """Ends the open spans as crashed."""
        self._held.clear()
        return [*self._between_turns.close(), *self._agent.close(conventions.CRASHED)]

    def _follow(self, event: Event) -> Iterator[Span]:
        if isinstance(event, Configured):
            self._settings = {"agent_tui.mode": event.mode, "agent_tui.sandbox": event.sandbox}
        elif begins_work(event):
            held = list(self._held)
            yield from self.finish()
            self._open(event)
            for each in (*held, event):
                yield from self._agent.feed(each)
        elif self._agent.is_open:
            yield from self._agent.feed(event)
        elif isinstance(event, Charged | Compacted):
            yield from self._between_turns.feed(self._outside(event), event)
        else:
            self._held.append(event)

    def _open(self, event: Event) -> None:
        is_resumed = isinstance(event, TurnResumed)
        self._turn += not is_resumed
        facts = {
            "agent_tui.turn": self._turn,
            "agent_tui.resumed": is_resumed,
            "agent_tui.forked_from": self._info.parent_id,
        }
        self._agent.open(self._outside(event), event, self._settings | facts)

    def _outside(self, event: Event) -> Span:
        return trace_root(self._info.id, event.seq, self._parent)
