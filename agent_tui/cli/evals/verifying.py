"""`agent-tui eval verify`."""

import argparse
import asyncio
import json
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict

from agent_tui.batch.progress import write
from agent_tui.evals.golden_set import chosen, load_set, set_named
from agent_tui.evals.task import Task
from agent_tui.evals.verifying import Verified, verify
from agent_tui.util.text import plain
from agent_tui.util.units import counted

from ..options import settings_of


def run_verify(arguments: argparse.Namespace) -> int:
    tasks = chosen(load_set(set_named(arguments.set)), arguments.task or (), arguments.tag or ())
    results = asyncio.run(_verify_all(tasks, arguments))
    sound = sum(result.ok for result in results)
    if arguments.json:
        print(json.dumps({"version": 1, "tasks": [asdict(it) | {"ok": it.ok} for it in results]}))
    else:
        print(f"{sound} of {counted(len(results), 'task')} sound.")
    return 0 if sound == len(results) else 1


async def _verify_all(tasks: Sequence[Task], arguments: argparse.Namespace) -> list[Verified]:
    slots = asyncio.Semaphore(arguments.jobs)

    async def one(task: Task) -> Verified:
        async with slots:
            result = await verify(task, settings_of(arguments))
        write(sys.stderr if arguments.json else sys.stdout, _described(result))
        return result

    return await asyncio.gather(*map(one, tasks))


def _described(result: Verified) -> str:
    if result.ok:
        return f"✓ {result.task}{'' if result.solved else '  (no solution to try)'}"
    problems = (textwrap.indent(plain(problem).strip(), "    ") for problem in result.problems)
    return "\n".join([f"✗ {result.task}", *problems])
