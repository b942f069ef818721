"""Finds the step after which a check stops passing, by running it on checkpoints."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from agent_tui.core.changes.file_log import numbers_of, step_name
from agent_tui.core.tool_environment import ToolEnvironment
from agent_tui_sandboxes.checkpoints.scratch_copy import ScratchCopy
from agent_tui_sandboxes.protocol import Command
from agent_tui_sandboxes.shell.saved_output import output_text
from agent_tui_sandboxes.util import clock
from agent_tui_sessions.events import Checked, Event, ToolFinished, ToolStarted, unwrapped
from agent_tui_sessions.state import State

_OUTPUT_BYTES = 4000


@dataclass(frozen=True)
class Point:
    """A state of the files: as a step left them, or as it found them if someone else had changed them."""

    checkpoint: str
    name: str  # such as "after step 3"
    cause: ToolFinished | Checked | None = None  # None for the state before
    step: int | None = None
    sub_step: int | None = None


@dataclass(frozen=True)
class Trial:
    """The result of running the check at one point."""

    point: Point
    exit_code: int | None  # None if it ran out of time
    output: str  # its end

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


@dataclass(frozen=True)
class Finding:
    """How a bisection ended."""

    # broken: `trial` is the first failure after a pass. Otherwise it is the last trial of its kind.
    verdict: Literal["broken", "passes", "never_passed"]
    trial: Trial


def points_of(state: State) -> list[Point]:
    points: list[Point] = []
    for before, after in _transitions(state.events):
        if not (points and points[-1].checkpoint == before.checkpoint):
            points.append(before)
        if after.checkpoint != before.checkpoint:
            points.append(after)
    return points


def _transitions(events: Sequence[Event]) -> Iterator[tuple[Point, Point]]:
    starts: dict[str, Point] = {}
    for outer in events:
        match event := unwrapped(outer):
            case Checked(before=str(before), after=str(after)):
                yield Point(before, "before --check"), Point(after, "after --check", event)
            case ToolStarted(checkpoint=str(before)):
                name = step_name(*numbers_of(outer, event.step))
                starts[name] = Point(before, f"before step {name}")
            case ToolFinished():
                numbers = numbers_of(outer, event.step)
                name = step_name(*numbers)
                if start := starts.pop(name, None):
                    after = event.checkpoint or start.checkpoint
                    yield start, Point(after, f"after step {name}", event, *numbers)


async def bisect(
    points: Sequence[Point], attempt: Callable[[Point], Awaitable[Trial]], every_step: bool = False
) -> Finding:
    """Finds the point at which the check stops passing.

    If it fails at the start, as before its test was written, first finds where it passes.
    """
    if not every_step and (last := await attempt(points[-1])).passed:
        return Finding("passes", last)
    good = None
    for position, point in enumerate(points):
        trial = last if not every_step and position == len(points) - 1 else await attempt(point)
        if trial.passed and not every_step:
            return Finding("broken", await _halve(points, attempt, position, last))
        if trial.passed:
            good = trial
        elif good:
            return Finding("broken", trial)
    return Finding("passes" if good else "never_passed", trial)


async def _halve(
    points: Sequence[Point], attempt: Callable[[Point], Awaitable[Trial]], good: int, failure: Trial
) -> Trial:
    bad = len(points) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        trial = await attempt(points[middle])
        if trial.passed:
            good = middle
        else:
            bad, failure = middle, trial
    return failure


async def run_check(
    scratch: ScratchCopy, tool_env: ToolEnvironment, point: Point, check: str, seconds: float
) -> Trial:
    await asyncio.to_thread(scratch.check_out, point.checkpoint)
    await tool_env.sandbox.refresh()
    tail = bytearray()

    def keep(data: bytes) -> None:
        tail.extend(data)
        del tail[:-_OUTPUT_BYTES]

    workspace = scratch.workspace
    folder = workspace.start if workspace.start.is_dir() else workspace.root
    process = await tool_env.sandbox.spawn(Command(scratch.relocation.command(check), folder), keep)
    try:
        code: int | None = (await clock.wait_for(process.wait(), seconds)).code
    except TimeoutError:
        code = None
    finally:
        await process.kill()
    return Trial(point, code, output_text(bytes(tail), tool_env.redactor.redact))
