"""The result of a testbed run, and the invariants that every run is checked for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_tui_sessions.events import Delegated, Event, ModelResponse, ToolFinished, ToolStarted, unwrapped
from agent_tui_sessions.records import Outcome, Status

from .faults import Fault
from .provider_requests import Received

_SIGNS_OF_A_BUG = ("Unexpected error", "Traceback (most recent call last)")
StepKey = tuple[int, int]  # the step that started the sub-agent (0 for the main agent), and the call's own


@dataclass(frozen=True, kw_only=True)
class Call:
    """A tool call that was made, and its result."""

    tool: str
    arguments: str  # JSON
    outcome: Outcome | None  # None while it waits for approval
    output: str
    disturbed: bool  # its result was lost to a fault


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The result of running a script. `problems` lists the broken invariants."""

    status: Status
    answer: str
    error: str | None
    calls: tuple[Call, ...]
    requests: tuple[Received, ...]
    notices: tuple[str, ...]
    folder: Path
    faults: tuple[Fault, ...]
    stops: tuple[str, ...]  # what the user was told each time that a fault stopped the run
    problems: tuple[str, ...]


def keyed(log: Sequence[Event]) -> Iterator[tuple[int, Event]]:
    return ((event.step if isinstance(event, Delegated) else 0, unwrapped(event)) for event in log)


def calls_in(log: Sequence[Event], killed: set[StepKey], store_failed: bool) -> Iterator[Call]:
    """All calls, including those of sub-agents, in the order in which the script made them."""
    results = {(agent, it.step): it for agent, it in keyed(log) if isinstance(it, ToolFinished)}
    for agent, event in keyed(log):
        for made in event.calls if isinstance(event, ModelResponse) else ():
            result = results.get((agent, made.step))
            is_cut_off = store_failed and result is not None and result.outcome in ("cancelled", "unknown")
            yield Call(
                tool=made.name,
                arguments=made.arguments,
                outcome=result.outcome if result else None,
                output=result.text if result else "",
                disturbed=is_cut_off or (agent, made.step) in killed,
            )


def running_steps(log: Sequence[Event]) -> set[StepKey]:
    return set(_count(log, ToolStarted)) - set(_count(log, ToolFinished))


def log_problems(log: Sequence[Event], status: Status) -> Iterator[str]:
    starts, results = _count(log, ToolStarted), _count(log, ToolFinished)
    for agent, event in keyed(log):
        for made in event.calls if isinstance(event, ModelResponse) else ():
            key, name = (agent, made.step), f"Step {made.step} ({made.name})"
            if starts[key] > 1:
                yield f"{name} was started {starts[key]} times."
            if results[key] > 1 or (not results[key] and status != "paused"):
                yield f"{name} has {results[key]} results."
        # A command may print its own traceback, so look only for the message of a crashed tool.
        if isinstance(event, ToolFinished) and event.text.startswith(_SIGNS_OF_A_BUG[0]):
            yield f"Step {event.step} ({event.tool}) raised an exception. {event.text}"


def unclear_stops(messages: Sequence[str]) -> Iterator[str]:
    for message in dict.fromkeys(messages):
        if not message.strip() or any(sign in message for sign in _SIGNS_OF_A_BUG):
            yield f"The run stopped without a clear reason: {message!r}"


def _count(log: Sequence[Event], kind: type[ToolStarted | ToolFinished]) -> Counter[StepKey]:
    return Counter((agent, event.step) for agent, event in keyed(log) if isinstance(event, kind))
