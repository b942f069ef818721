"""The headless front end. Standard output carries only the result; progress goes to standard error."""

import asyncio
import json
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_tui.core.budgets import uses_a_step
from agent_tui.core.engine import Engine
from agent_tui.core.feed import Item
from agent_tui.core.signals import Notice, Progress
from agent_tui.errors import UsageError
from agent_tui.formats import counted, format_cost, format_seconds
from agent_tui.text import one_line, plain, visible
from agent_tui_sessions.events import (
    BaseEvent,
    Compacted,
    Decided,
    Delegated,
    Event,
    ModelFailed,
    ModelResponse,
    Note,
    Routed,
    ToolFinished,
    UserMessage,
    charge_of,
    unwrapped,
)
from agent_tui_sessions.records import Answer, Status
from agent_tui_sessions.state import total

EXIT_CODES: dict[Status, int] = {"done": 0, "failed": 1, "paused": 3, "limit": 4, "check_failed": 5}


@dataclass(frozen=True)
class Job:
    prompt: str | None
    files: Sequence[Path] = ()
    approve: bool | None = None  # the answer to the call that the session is paused on
    resumable: bool = True


async def run_batch(opening: Callable[[], Awaitable[Engine]], job: Job) -> int:
    engine = await opening()
    caught: list[int] = []

    def interrupt(number: int) -> None:
        caught.append(number)
        engine.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
    first_seq = engine.state.seq
    reporting = asyncio.create_task(_report(engine.subscribe(first_seq), engine.settings.output == "jsonl"))
    # With no one left to read the events, there is no point in going on.
    reporting.add_done_callback(lambda _: engine.cancel())
    try:
        _begin(engine, job)
        status = await engine.wait()
    finally:
        await engine.close()
        await reporting
    result = _result(engine, status, engine.state.log[first_seq:])
    _print_result(engine, result, job)
    return 128 + (caught or [signal.SIGINT])[0] if status == "interrupted" else EXIT_CODES[status]


def _begin(engine: Engine, job: Job) -> None:
    if job.approve is not None:
        if not engine.state.approvals:
            raise UsageError(f"Session {engine.id} has no call waiting. Leave out --approve and --reject.")
        # A prompt beside a rejection is its reason. Beside an approval, it follows the call.
        reason = "" if job.approve else job.prompt or ""
        engine.decide(min(engine.state.approvals), Answer(approved=job.approve, reason=reason))
        engine.carry_on()
        if job.approve and job.prompt:
            engine.send(job.prompt, job.files)
    elif job.prompt is not None:
        engine.send(job.prompt, job.files)
    elif engine.state.unfinished:
        engine.carry_on()
    else:
        _say(f"Session {engine.id} has nothing unfinished. Give a prompt to go on with it.")


async def _report(items: AsyncIterator[Item], as_jsonl: bool) -> None:
    async for item in items:
        if as_jsonl and isinstance(item, BaseEvent):
            print(json.dumps(item.model_dump(mode="json")), flush=True)
        if line := _progress(item):
            _say(line)


def _progress(item: Item) -> str | None:
    match item:
        case ToolFinished():
            return _step_line(item)
        case Delegated(event=ToolFinished() as result):
            return f"{item.step:>3} › {_step_line(result).lstrip()}"
        case ModelFailed(retry_in=float(seconds)):
            return f"{one_line(item.message)} Trying {item.retry_model} in {format_seconds(seconds)}."
        case Decided(allowed=False, by="policy"):
            return f"Refused {one_line(item.subject)} ({item.rule})"
        case Compacted():
            return f"Compacted the context from {item.tokens_before:,} to {item.tokens_after:,} tokens."
        case Routed():
            return f"Routed as {item.category} to {item.model}."
        case Notice() | Progress() | Note(topic="sandbox"):
            return item.text
    return None


def _step_line(result: ToolFinished) -> str:
    code = result.details.get("exit_code")
    parts = [f"{result.step:>3} {result.tool} {one_line(result.title, 100)}"]
    parts += [f"exit {code}" if code else result.outcome, format_seconds(result.seconds)]
    return "\n    Undo does not cover ".join([" · ".join(parts), *result.uncovered])


def _result(engine: Engine, status: Status, events: Sequence[Event]) -> dict[str, Any]:
    """Counts and lists cover this run, not the whole session."""
    spent = total(filter(None, map(charge_of, events)))
    results = [event for event in map(unwrapped, events) if isinstance(event, ToolFinished)]
    return {
        "v": 1,
        "type": "result",
        "session": engine.id,
        "status": status,
        "answer": _answer(engine.state.events),
        "steps": sum(map(uses_a_step, events)),
        "cost_usd": None if spent.cost_usd is None else round(spent.cost_usd, 8),
        "cost_estimated": spent.estimated,
        "usage": spent.usage.model_dump(),
        "changed_files": sorted({change.path for result in results for change in result.changes}),
        "denied": _denied(events),
        "error": engine.error,
    }


def _denied(events: Sequence[Event]) -> list[str]:
    # The answer to a sub-agent's request is in both logs.
    decisions = (unwrapped(event) for event in events if not _is_copied_answer(event))
    return [event.subject for event in decisions if isinstance(event, Decided) and not event.allowed]


def _is_copied_answer(event: Event) -> bool:
    return isinstance(event, Delegated) and isinstance(event.event, Decided) and event.event.by != "policy"


def _answer(events: Sequence[Event]) -> str:
    """The last reply of the turn, joined to any before it that the output limit cut short."""
    pieces: list[str] = []
    for event in reversed(events):
        if isinstance(event, UserMessage):
            break
        if isinstance(event, ModelResponse):
            if event.calls or (pieces and event.finish != "length"):
                break
            pieces.append(event.text)
    return "".join(reversed(pieces))


def _print_result(engine: Engine, result: dict[str, Any], job: Job) -> None:
    if engine.settings.output != "text":
        print(json.dumps(result))
    elif result["answer"]:
        print(plain(result["answer"]))
    if result["error"]:
        _say(f"agent-tui: {result['error']}")
    for request in engine.state.approvals.values():
        print(visible(request.diff or request.command), file=sys.stderr)
    cost = format_cost(result["cost_usd"], result["cost_estimated"])
    _say(f"{result['status']} · {counted(result['steps'], 'step')} · {cost} · session {engine.id}")
    if result["status"] != "done" and job.resumable:
        answer = " --approve (or --reject)" if result["status"] == "paused" else ""
        _say(f"To go on: agent-tui --batch -r {engine.id}{answer}")


def _say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)
