"""Proves a task sound: each check fails on the bare repository, and passes with the reference solution."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .conditions import trial_flags
from .errors import EvalError, explain
from .grader import grade
from .layers import build_start, lay
from .patches import changes_since, snapshot
from .places import evals_folder, in_thread, scratch_in
from .records import Grade
from .task import Layer, Task, Variant


@dataclass(frozen=True)
class Verified:
    task: str
    problems: list[str]
    solved: bool = False  # whether there was a reference solution to try

    @property
    def ok(self) -> bool:
        return not self.problems


async def verify(task: Task, given: Mapping[str, Any]) -> Verified:
    """`given` are settings, such as the sandbox. The solution is graded exactly as an agent's work is."""
    work = evals_folder("scratch")
    flags = trial_flags(task, Variant(), given)
    try:
        problems = list(_wrong_before(task, await grade(task, Variant(), b"", flags, work)))
        if task.solution:
            async with scratch_in(work) as scratch:
                patch = await in_thread(_as_patch, task, task.solution, scratch)
            problems += _wrong_after(await grade(task, Variant(), patch, flags, work))
    except (EvalError, OSError) as error:
        return Verified(task.name, [explain(error)])
    return Verified(task.name, problems, solved=task.solution is not None)


def _as_patch(task: Task, solution: Layer, root: Path) -> bytes:
    build_start(task, Variant(), root)
    before = snapshot(root)
    lay(solution, root)
    return changes_since(root, before)


def _wrong_before(task: Task, before: Grade) -> Iterator[str]:
    if not (task.rubric or task.answer) and all(check.guard for check in task.checks):
        yield "Every check is a guard, so doing nothing would pass."
    if task.answer and re.search(task.answer, task.prompt, re.MULTILINE):
        yield "The prompt itself matches `answer`, so repeating the question would pass."
    for check, result in zip(task.checks, before.checks, strict=True):
        if check.guard and not result.passed:
            yield f"The guard `{result.command}` fails before any work: {result.problem}.\n{result.output}"
        elif result.passed and not check.guard:
            yield f"`{result.command}` passes before any work. If it should, give it `guard = true`."


def _wrong_after(after: Grade) -> Iterator[str]:
    for result in after.checks:
        if not result.passed:
            yield f"`{result.command}` fails with the solution: {result.problem}.\n{result.output}"
    if after.dropped and not after.passed:
        yield (
            f"The solution changes protected files, which was left out: {', '.join(after.dropped)}. "
            f'To allow it: protected = ["!{after.dropped[0]}"]'
        )
