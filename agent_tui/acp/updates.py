"""Converts the engine's events and signals into the protocol's session updates."""

from collections.abc import Iterable, Iterator
from uuid import uuid4

from acp import schema

from agent_tui.core.engine import Engine
from agent_tui.core.event_bus import Item
from agent_tui.core.event_text import View, line_for, parent_step
from agent_tui.core.signals import Delta, Output, Progress, Signal, Thinking
from agent_tui.util.text import one_line
from agent_tui_sessions import events
from agent_tui_sessions.records import PlanStep

from . import tool_calls
from .tool_calls import text_block

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.CurrentModeUpdate
    | schema.UsageUpdate
)


def notice_chunk(text: str) -> schema.AgentMessageChunk:
    """A notice as a block quote, to set it apart from the model's text."""
    quoted = "\n".join(f"> {line}" for line in text.splitlines())
    return schema.AgentMessageChunk(content=text_block(f"\n\n{quoted}\n\n"))


class Translator:
    """Produces one session's updates, both live and for its history."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._root = engine.workspace.root
        self._mode = engine.settings.mode  # the last mode sent to the editor
        self._streamed: set[str] = set()  # the kinds of text already streamed for this reply
        self._requests: set[int] = set()  # open requests that have a tool call of their own
        self._wait: str | None = None  # the id of the tool call that shows progress
        self._output: dict[int, str] = {}
        self._unsent: set[int] = set()  # steps with new output

    def history(self) -> Iterator[Update]:
        for event in list(self._engine.state.events):
            if isinstance(event, events.UserMessage):
                names = "".join(f"\n\n[{attachment.name}]" for attachment in event.attachments)
                yield schema.UserMessageChunk(content=text_block(event.text + names))
            elif not isinstance(event, events.ModelFailed):  # a retry matters only while it lasts
                yield from self._event(event)
                yield from _notices(event)
        yield from self._usage()

    def live(self, item: Item) -> Iterator[Update]:
        yield from self._signal(item) if isinstance(item, Signal) else self._event(item)
        yield from _notices(item)
        match item:
            case events.Configured() if item.mode != self._mode:
                self._mode = item.mode
                yield schema.CurrentModeUpdate(current_mode_id=item.mode)
            case events.TurnEnded():
                yield from self._usage()

    def new_output(self) -> Iterator[Update]:
        """Command output since the last call. Batched, as each update replaces a call's content."""
        while self._unsent:
            step = self._unsent.pop()
            yield tool_calls.running(step, self._output[step])

    def _signal(self, signal: Signal) -> Iterator[Update]:
        match signal:
            case Thinking():
                self._streamed.clear()
            case Delta():
                self._streamed.add(signal.kind)
                yield _chunk(signal.kind, signal.text)
            case Output() if signal.step in self._output:
                self._output[signal.step] = (self._output[signal.step] + signal.text)[
                    -tool_calls.MAX_OUTPUT :
                ]
                self._unsent.add(signal.step)
            case Progress():
                yield from self._progress(one_line(signal.text))

    def _progress(self, text: str) -> Iterator[Update]:
        if self._wait and text:
            yield schema.ToolCallProgress(tool_call_id=self._wait, title=text)
        elif self._wait:
            yield schema.ToolCallProgress(tool_call_id=self._wait, status="completed")
            self._wait = None
        elif text:
            self._wait = f"wait-{uuid4().hex}"
            yield schema.ToolCallStart(
                tool_call_id=self._wait, title=text, kind="other", status="in_progress"
            )

    def _event(self, event: events.Event) -> Iterator[Update]:
        match event:
            case events.ModelResponse():
                yield from self._unstreamed(event)
            case events.ToolStarted():
                self._output[event.step] = ""
            case events.ToolFinished():
                self._output.pop(event.step, None)
                self._unsent.discard(event.step)
                if "plan" in event.details:
                    yield _plan(map(PlanStep.model_validate, event.details["plan"]))
            case events.ApprovalRequested() | events.Decided():
                yield from self._request(event)
            case events.Checked():
                yield tool_calls.checked(event)
        yield from self._step(events.unwrapped(event), parent_step(event))

    def _unstreamed(self, response: events.ModelResponse) -> Iterator[Update]:
        for kind, text in (("reasoning", response.reasoning), ("text", response.text)):
            if text and kind not in self._streamed:
                yield _chunk(kind, text)
        self._streamed.clear()

    def _step(self, event: events.Event, parent: int | None) -> Iterator[Update]:
        match event:
            case events.ModelResponse():
                yield from (tool_calls.announced(call, self._root, parent) for call in event.calls)
            case events.ToolStarted():
                yield tool_calls.started(event, parent)
            case events.ToolFinished():
                yield tool_calls.finished(event, self._root, parent)

    def _request(self, event: events.ApprovalRequested | events.Decided) -> Iterator[Update]:
        if isinstance(event, events.Decided):
            if event.request in self._requests:
                self._requests.remove(event.request)
                status: schema.ToolCallStatus = "completed" if event.allowed else "failed"
                yield schema.ToolCallProgress(
                    tool_call_id=tool_calls.request_id(event.request), status=status
                )
        elif tool_calls.is_standalone(event):
            self._requests.add(event.seq)
            yield schema.ToolCallStart(
                tool_call_id=tool_calls.request_id(event.seq),
                title=tool_calls.title_of(event.tool, event.title),
                kind=tool_calls.kind_of(event.tool),
                status="pending",
            )

    def _usage(self) -> Iterator[Update]:
        status, window = self._engine.status(), self._engine.context_window
        if window and status.context is not None:
            cost = None if status.cost_usd is None else schema.Cost(amount=status.cost_usd, currency="USD")
            yield schema.UsageUpdate(used=round(status.context * window), size=window, cost=cost)


def _notices(item: Item) -> Iterator[Update]:
    if line := line_for(item, View.EDITOR):
        yield notice_chunk(line.text)


def _chunk(kind: str, text: str) -> Update:
    chunk = schema.AgentMessageChunk if kind == "text" else schema.AgentThoughtChunk
    return chunk(content=text_block(text))


def _plan(steps: Iterable[PlanStep]) -> schema.AgentPlanUpdate:
    entries = [
        schema.PlanEntry(
            content=step.text, priority="medium", status="completed" if step.status == "done" else step.status
        )
        for step in steps
    ]
    return schema.AgentPlanUpdate(entries=entries)
