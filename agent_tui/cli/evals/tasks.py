"""`agent-tui eval add` and `verify`."""

import argparse
import asyncio
import json
import shlex
import sys
import textwrap
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from agent_tui.batch.progress import say, write
from agent_tui.errors import UsageError
from agent_tui.evals.errors import EvalError
from agent_tui.evals.golden_set import load_set, select_tasks, set_named
from agent_tui.evals.grader import Verification, verify
from agent_tui.evals.task import Task
from agent_tui.evals.task_from_session import TaskMaker, TaskOptions
from agent_tui.util.text import one_line, plain, visible
from agent_tui.util.units import counted
from agent_tui.wiring.stores import chosen_store

from ..options import settings_of


def run_add(arguments: argparse.Namespace) -> int:
    recipe = TaskOptions(
        folder=Path(arguments.to).expanduser() if arguments.to else None,
        name=arguments.name,
        turn=arguments.turn,
        checks=arguments.check or (),
        rubric=arguments.rubric or (),
        hidden=[Path(name).expanduser() for name in arguments.hidden or ()],
        solved=arguments.solved,
    )
    with closing(chosen_store()) as store:
        maker = TaskMaker(store, store.find(arguments.session), recipe)
        try:
            folder = maker.make()
        except (OSError, EvalError) as error:
            raise UsageError(f"The task could not be written: {error}") from error
    for note in sorted(maker.notes):
        say(one_line(note, 400))
    print(visible(str(folder)))
    say(f"Read it before you share it. To try its checks: agent-tui eval verify {shlex.quote(str(folder))}")
    return 0


def run_verify(arguments: argparse.Namespace) -> int:
    tasks = select_tasks(load_set(set_named(arguments.set)), arguments.task or (), arguments.tag or ())
    results = asyncio.run(_verify_all(tasks, arguments))
    sound = sum(result.ok for result in results)
    if arguments.json:
        print(json.dumps({"version": 1, "tasks": [asdict(it) | {"ok": it.ok} for it in results]}))
    else:
        print(f"{sound} of {counted(len(results), 'task')} sound.")
    return 0 if sound == len(results) else 1


async def _verify_all(tasks: Sequence[Task], arguments: argparse.Namespace) -> list[Verification]:
    slots = asyncio.Semaphore(arguments.jobs)

    async def one(task: Task) -> Verification:
        async with slots:
            result = await verify(task, settings_of(arguments))
        write(sys.stderr if arguments.json else sys.stdout, _described(result))
        return result

    return await asyncio.gather(*map(one, tasks))


def _described(result: Verification) -> str:
    if result.ok:
        return f"✓ {result.task}{'' if result.solved else '  (no solution to try)'}"
    problems = (textwrap.indent(plain(problem).strip(), "    ") for problem in result.problems)
    return "\n".join([f"✗ {result.task}", *problems])
