"""`--attempts`: runs one job in several worktrees at once, and picks the best result."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_tui.core.engine import Engine
from agent_tui.wiring.launcher import Launcher
from agent_tui.wiring.worktrees import search_paths_relocated
from agent_tui_sandboxes.git.host_git import GitError
from agent_tui_sandboxes.git.results import Baseline, Patch
from agent_tui_sandboxes.git.worktrees import Worktree, is_by_product, relocation_into

from .runner import Job, run_job


@dataclass(frozen=True)
class AttemptWorktree:
    """An attempt's worktree, with the state of its files before the attempt."""

    worktree: Worktree
    baseline: Baseline


@dataclass(frozen=True)
class Attempt:
    """A finished attempt: its result object, and its changes as a patch."""

    number: int
    worktree: Worktree
    engine: Engine
    result: dict[str, Any]
    patch: Patch

    @property
    def has_passed(self) -> bool:
        return bool(self.result["status"] == "done" and self.result["check"]["passed"])


def best(attempts: Sequence[Attempt]) -> Attempt | None:
    """The best attempt that passed: prefers unchanged tests, then a non-empty patch, then the smallest."""
    return min(
        (attempt for attempt in attempts if attempt.has_passed),
        key=lambda it: (
            bool(it.result["changed_tests"]),
            not it.patch.files,
            it.patch.lines,
            len(it.patch.files),
        ),
        default=None,
    )


async def open_all(
    launcher: Launcher, worktrees: Sequence[AttemptWorktree], stack: AsyncExitStack
) -> list[Engine]:
    """Opens an engine in each worktree.

    One at a time, since each sandbox reads its search paths from our environment when it starts.
    """
    engines: list[Engine] = []
    for prepared in worktrees:
        with search_paths_relocated(relocation_into(prepared.worktree)):
            inside = launcher.inside(prepared.worktree)
            stack.push_async_callback(inside.close)
            engine = await inside.open()
            stack.push_async_callback(engine.close)
            await engine.sandbox.start()
        engines.append(engine)
    Engine.share_cost_limit(engines)
    return engines


async def run_all(engines: Sequence[Engine], worktrees: Sequence[AttemptWorktree], job: Job) -> list[Attempt]:
    runs = (run_job(engine, job, attempt=number) for number, engine in enumerate(engines, 1))
    # One that fails must not cut the others short.
    results = await asyncio.gather(*runs, return_exceptions=True)
    attempts = []
    for number, (engine, prepared, result) in enumerate(zip(engines, worktrees, results, strict=True), 1):
        if isinstance(result, BaseException):
            raise result
        attempts.append(_attempt(number, engine, prepared, result))
    return attempts


def _attempt(number: int, engine: Engine, prepared: AttemptWorktree, result: dict[str, Any]) -> Attempt:
    # Only what the agent's own steps changed, which leaves out the reports that a check writes.
    paths = [path for path in result["changed_files"] if not is_by_product(path)]
    try:
        patch = prepared.baseline.patch(paths)
    except GitError as error:
        patch = Patch(b"", [], 0)
        result |= {"status": "failed", "error": f"No patch could be made of its work. {error}"}
    return Attempt(number, prepared.worktree, engine, result, patch)


def save_patch(attempt: Attempt) -> Path:
    path = attempt.worktree.root.with_name(f"{attempt.worktree.name}.patch")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(attempt.patch.content)
    return path
