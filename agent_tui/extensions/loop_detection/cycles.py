"""Finds calls that come round again and again with the same results."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from agent_tui_sessions.events import ToolFinished
from agent_tui_sessions.state import Step

from .failures import classify

LONGEST_CYCLE = 8
_SOON_ENOUGH = 9  # steps, which leaves room for a nudge and a stop within a dozen
_LOOKED_AT = 4 * LONGEST_CYCLE
_SLEEP = re.compile(r"\bsleep[ (]+[0.]*[1-9$]")
_RUNNING = re.compile(r"^\[Still running\.", re.MULTILINE)
# What differs between two runs of the same thing: times, addresses, temporary names and our own remarks.
_NOISE = re.compile(
    r"(?<![\d.])\d+(\.\d+)? ?(ns|[µu]s|ms|s|secs?|seconds?|m(?=\d))(?![a-z])|\b\d+:\d\d(:\d\d)?([.,]\d+)?"
    r"|\b(?i:duration|elapsed|time|took|real|user|sys)(_ms)?\W{1,4}\d+\.\d+"
    r"|\b0x[0-9a-f]{6,}|/tmp/\S+|\bstep=\d+|\n\[Hint: .*"
)


@dataclass(frozen=True)
class Cycle:
    steps: Sequence[Step]  # one round, oldest first
    length: int  # how many steps have gone into it, as far back as we look
    since_seq: int  # 0 if it began further back than that


def find_cycle(newest_first: Iterable[Step]) -> Cycle | None:
    """A cycle counts once it has come round twice. After a short one, up to two more steps must follow."""
    steps = [step for step in islice(newest_first, _LOOKED_AT) if _result(step).outcome != "cancelled"]
    for period in range(1, LONGEST_CYCLE + 1):
        length = period
        while length < len(steps) and _is_repeat(steps[length], steps[length - period]):
            length += 1
        needed = max(2 * period, min(2 * period + 2, _SOON_ENOUGH))
        if length >= needed and not any(map(_is_waiting, steps[:period])):
            since_seq = _result(steps[length - 1]).seq if length < _LOOKED_AT else 0
            return Cycle(steps[:period][::-1], length, since_seq)
    return None


def _result(step: Step) -> ToolFinished:
    assert step.finished
    return step.finished


def _is_repeat(one: Step, other: Step) -> bool:
    return _call(one) == _call(other) and _effect(_result(one)) == _effect(_result(other))


def _call(step: Step) -> tuple[str, object]:
    try:
        return step.call.name, json.loads(step.call.arguments)
    except (ValueError, RecursionError):
        return step.call.name, step.call.arguments


def _effect(result: ToolFinished) -> tuple[object, ...]:
    """Edits that undo each other have the same diffs each round; edits that get somewhere do not."""
    is_unshown = any(not (change.added or change.removed) for change in result.changes)
    files = result.checkpoint if is_unshown else result.diff
    return result.outcome, _NOISE.sub("", result.text), files


def _is_waiting(step: Step) -> bool:
    result = _result(step)
    if step.call.name == "command_output":
        return bool(_RUNNING.search(result.text))
    has_ended_by_itself = result.ran and "exit_code" in result.details and classify(result) != "timeout"
    return has_ended_by_itself and bool(_SLEEP.search(step.call.arguments.replace("\\n", " ")))
