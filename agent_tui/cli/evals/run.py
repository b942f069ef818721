"""`agent-tui eval run` and `resume`."""

import argparse
import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any

from agent_tui.batch.progress import say
from agent_tui.batch.runner import EXIT_CODES, catch_signals, exit_code
from agent_tui.evals import swebench
from agent_tui.evals.golden_set import chosen, load_set, load_variant, set_named
from agent_tui.evals.plan import Wishes, check_plan, make_plan, unchanged
from agent_tui.evals.report import report_of
from agent_tui.evals.run_log import Logbook
from agent_tui.evals.runner import Evaluation
from agent_tui.evals.task import Task
from agent_tui.models.client import ModelProcess
from agent_tui.models.protocol import Model
from agent_tui.models.scripted import ScriptedModel
from agent_tui.util.units import counted, format_cost
from agent_tui.wiring.stores import chosen_store

from ..options import settings_of
from .progress import showing_progress
from .reports import Reporting, make_folder


def run_run(arguments: argparse.Namespace) -> int:
    reporting = Reporting(arguments)
    source = set_named(arguments.set)
    folders = {key: getattr(arguments, key) for key in ("record", "replay", "workers")}
    absolute = {key: str(Path(name).expanduser().resolve()) for key, name in folders.items() if name}
    if arguments.record:
        make_folder(Path(absolute["record"]), "--record")
    wishes = Wishes(
        source,
        chosen(load_set(source), arguments.task or (), arguments.tag or ()),
        settings_of(arguments),
        models=arguments.model_names or (),
        variants=[load_variant(name) for name in arguments.variant or ()],
        repeats=arguments.repeats,
        judge=arguments.judge,
        is_judged=not arguments.no_judge,
        more=pace_of(arguments) | absolute,
    )
    return carry_out(begin(wishes, reporting), wishes.tasks, reporting)


def run_resume(arguments: argparse.Namespace) -> int:
    reporting = Reporting(arguments)
    logbook = Logbook.find(arguments.id)
    plan = logbook.plan.model_copy(update=pace_of(arguments))
    source = Path(plan.source)
    tasks = unchanged(
        plan, swebench.load(source, plan.repositories) if plan.repositories else load_set(source)
    )
    reporting.standard.check_fit(plan.tasks, plan.arms)
    asyncio.run(check_plan(plan, tasks))
    with logbook.held():
        logbook.replan(**pace_of(arguments))
    return carry_out(logbook, tasks, reporting)


def pace_of(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {"budget_usd": arguments.budget, "jobs": arguments.jobs}
    return {key: value for key, value in given.items() if value is not None}


def begin(wishes: Wishes, reporting: Reporting) -> Logbook:
    plan = asyncio.run(make_plan(wishes))
    reporting.standard.check_fit(plan.tasks, plan.arms)
    asyncio.run(check_plan(plan, wishes.tasks))
    return Logbook.create(plan)


def carry_out(logbook: Logbook, tasks: Sequence[Task], reporting: Reporting) -> int:
    with logbook.held():
        caught = asyncio.run(_evaluate(logbook, tasks))
    if logbook.plan.predictions:
        count = swebench.write_predictions(logbook, Path(logbook.plan.predictions))
        say(f"Wrote {counted(count, 'prediction')} to {logbook.plan.predictions}")
    gate_code = reporting.publish(report_of(logbook))
    return _unfinished(logbook, caught) or gate_code


async def _evaluate(logbook: Logbook, tasks: Sequence[Task]) -> list[int]:
    """Returns the signals that stopped it."""
    async with AsyncExitStack() as stack:
        store = stack.enter_context(closing(chosen_store()))
        # A replay brings its own replies, and need not wait for litellm.
        model: Model = ScriptedModel() if logbook.plan.replay else ModelProcess.spawn()
        stack.push_async_callback(model.close)
        show = stack.enter_context(showing_progress(logbook))
        running = asyncio.create_task(Evaluation(logbook, tasks, model, store).run(show))
        # Only once, as a second Ctrl+C would cut short the closing of the sandboxes.
        caught = catch_signals(lambda: running.cancelling() or running.cancel())
        await asyncio.wait([running])
        if not running.cancelled():
            running.result()
        return caught


def _unfinished(logbook: Logbook, caught: Sequence[int]) -> int:
    """Says how to go on, and returns the exit code for that. 0 if nothing is left."""
    statuses = [trial.status for trial in logbook.trials]
    resume = f"agent-tui eval resume {logbook.plan.id}"
    if caught:
        say(f"Interrupted. To go on: {resume}")
        return exit_code("interrupted", caught)
    if pending := statuses.count("pending"):
        budget = f"The budget of {format_cost(logbook.plan.budget_usd)}"
        say(f"{budget} leaves {counted(pending, 'trial')} undone. To go on: {resume} --budget USD")
        return EXIT_CODES["limit"]
    if errors := statuses.count("error"):
        say(f"{counted(errors, 'trial')} could not be graded. To try again: {resume}")
        return EXIT_CODES["failed"]
    return 0
