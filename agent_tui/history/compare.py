"""Finds the first difference between two sessions."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from agent_tui_sessions.events import Checked, ModelResponse, UserMessage
from agent_tui_sessions.state import State, Step


class RunItem(NamedTuple):
    """One thing that happened in a session, as text to compare."""

    what: str  # prompt, call, outcome, file changes, output, check or answer; maybe a sub-agent's
    step: int | None
    text: str


@dataclass(frozen=True)
class Divergence:
    """The first items that differ. A side is None if that session had already ended."""

    shared_steps: int  # how many steps the runs have in common before it
    a: RunItem | None
    b: RunItem | None


def first_difference(a: State, b: State, output: bool = False) -> Divergence | None:
    """Finds where two sessions' active branches first differ.

    Tool output holds times and paths, so it counts only with `output`.
    """
    shared = 0
    for one, other in zip_longest(_items(a, output), _items(b, output)):
        if one is None or other is None or (one.what, one.text) != (other.what, other.text):
            in_step = one is not None and one.step is not None and one.what != "call"
            return Divergence(shared - in_step, one, other)
        shared += one.what == "call"
    return None


def _items(state: State, output: bool) -> Iterator[RunItem]:
    for event in state.events:
        if isinstance(event, UserMessage):
            yield RunItem("prompt", None, event.text)
        elif isinstance(event, Checked):
            yield RunItem("check", None, f"{event.command}: exit {event.exit_code}")
        elif isinstance(event, ModelResponse):
            for call in event.calls:
                yield from _step_items(state.steps[call.step], output)
            if not event.calls:
                yield RunItem("answer", None, event.text)


def _step_items(step: Step, output: bool) -> Iterator[RunItem]:
    number, arguments, result = step.call.step, step.call.arguments, step.finished
    with suppress(ValueError):
        arguments = json.dumps(json.loads(arguments), sort_keys=True, ensure_ascii=False)
    yield RunItem("call", number, f"{step.call.name} {arguments}")
    for inner in _items(State(step.delegated), output) if step.delegated else ():
        yield RunItem(f"sub-agent's {inner.what}", number, inner.text)
    if result is None:
        yield RunItem("outcome", number, "not finished")
        return
    code = result.details.get("exit_code")
    yield RunItem("outcome", number, result.outcome if code is None else f"{result.outcome}, exit {code}")
    listed = "".join(f"{change.kind} {change.path}\n" for change in result.changes)
    yield RunItem("file changes", number, listed + result.diff or "none")
    if output:
        yield RunItem("output", number, result.text)
