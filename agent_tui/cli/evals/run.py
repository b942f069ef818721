"""`agent-tui eval run` and `resume`, with their progress on standard error."""

import argparse
import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, TimeElapsedColumn
from rich.progress import Task as BarTask
from rich.text import Text

from agent_tui.batch.progress import say
from agent_tui.batch.runner import EXIT_CODES, catch_signals, exit_code
from agent_tui.evals import swebench
from agent_tui.evals.golden_set import load_set, load_variant, select_tasks, set_named
from agent_tui.evals.plan import PlanOptions, check_plan, make_plan, unchanged
from agent_tui.evals.records import Trial
from agent_tui.evals.report import report_of
from agent_tui.evals.run_log import RunLog
from agent_tui.evals.runner import Evaluation
from agent_tui.evals.task import Task
from agent_tui.evals.terminal_report import SIGNS, STYLES, facts_of
from agent_tui.models.client import ModelProcess
from agent_tui.models.protocol import Model
from agent_tui.models.scripted import ScriptedModel
from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_cost
from agent_tui.wiring.stores import chosen_store

from ..options import settings_of
from .reports import Reporter, make_folder


@contextmanager
def progress_bar(run_log: RunLog) -> Iterator[Callable[[Trial], None]]:
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    total, settled = len(run_log.trials), sum(trial.is_settled for trial in run_log.trials)
    console.print(f"Evaluation {run_log.plan.id}: {counted(total - settled, 'trial')} to run.")
    columns = (BarColumn(20), MofNCompleteColumn(), _CountsColumn(run_log), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total, completed=settled)

        def show(trial: Trial) -> None:
            bar.advance(task)
            count = f"{bar.tasks[0].completed:.0f}/{total} ".rjust(2 * len(str(total)) + 2)
            sign = (SIGNS[trial.status], STYLES.get(trial.status, ""))
            facts = one_line(f"{trial.model} · {trial.variant} · {trial.error or facts_of(trial)}", 300)
            console.print(Text.assemble((count, "dim"), sign, f" {trial.task}  ", (facts, "dim")))

        yield show


class _CountsColumn(ProgressColumn):
    max_refresh = 0.5

    def __init__(self, run_log: RunLog) -> None:
        super().__init__()
        self._logbook = run_log

    def render(self, task: BarTask) -> Text:
        run_log, budget = self._logbook, self._logbook.plan.budget_usd
        counts: Counter[str] = Counter(trial.status for trial in run_log.trials)
        signs = [
            (f"{SIGNS[it]} {counts[it]}  ", STYLES[it]) for it in ("pass", "fail", "error") if counts[it]
        ]
        spent = format_cost(run_log.total_usd)
        return Text.assemble(*signs, spent + (f" of {format_cost(budget)}" if budget else ""))


def run_run(arguments: argparse.Namespace) -> int:
    reporter = Reporter(arguments)
    source = set_named(arguments.set)
    folders = {key: getattr(arguments, key) for key in ("record", "replay", "workers")}
    absolute = {key: str(Path(name).expanduser().resolve()) for key, name in folders.items() if name}
    if arguments.record:
        make_folder(Path(absolute["record"]), "--record")
    options = PlanOptions(
        source,
        select_tasks(load_set(source), arguments.task or (), arguments.tag or ()),
        settings_of(arguments),
        models=arguments.model_names or (),
        variants=[load_variant(name) for name in arguments.variant or ()],
        repeats=arguments.repeats,
        judge=arguments.judge,
        is_judged=not arguments.no_judge,
        more=budget_and_jobs(arguments) | absolute,
    )
    return evaluate_and_report(create_run_log(options, reporter), options.tasks, reporter)


def run_resume(arguments: argparse.Namespace) -> int:
    reporter = Reporter(arguments)
    run_log = RunLog.find(arguments.id)
    plan = run_log.plan.model_copy(update=budget_and_jobs(arguments))
    source = Path(plan.source)
    tasks = unchanged(
        plan, swebench.load(source, plan.repositories) if plan.repositories else load_set(source)
    )
    reporter.standard.check_fit(plan.tasks, plan.arms)
    asyncio.run(check_plan(plan, tasks))
    with run_log.held():
        run_log.replan(**budget_and_jobs(arguments))
    return evaluate_and_report(run_log, tasks, reporter)


def budget_and_jobs(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {"budget_usd": arguments.budget, "jobs": arguments.jobs}
    return {key: value for key, value in given.items() if value is not None}


def create_run_log(options: PlanOptions, reporter: Reporter) -> RunLog:
    plan = asyncio.run(make_plan(options))
    reporter.standard.check_fit(plan.tasks, plan.arms)
    asyncio.run(check_plan(plan, options.tasks))
    return RunLog.create(plan)


def evaluate_and_report(run_log: RunLog, tasks: Sequence[Task], reporter: Reporter) -> int:
    with run_log.held():
        caught = asyncio.run(_evaluate(run_log, tasks))
    if run_log.plan.predictions:
        count = swebench.write_predictions(run_log, Path(run_log.plan.predictions))
        say(f"Wrote {counted(count, 'prediction')} to {run_log.plan.predictions}")
    gate_code = reporter.publish(report_of(run_log))
    return _unfinished(run_log, caught) or gate_code


async def _evaluate(run_log: RunLog, tasks: Sequence[Task]) -> list[int]:
    """Runs the trials, and returns the signals that stopped them, if any."""
    async with AsyncExitStack() as stack:
        store = stack.enter_context(closing(chosen_store()))
        # A replay brings its own replies, and need not wait for litellm.
        model: Model = ScriptedModel() if run_log.plan.replay else ModelProcess.spawn()
        stack.push_async_callback(model.close)
        show = stack.enter_context(progress_bar(run_log))
        running = asyncio.create_task(Evaluation(run_log, tasks, model, store).run(show))
        # Only once, as a second Ctrl+C would cut short the closing of the sandboxes.
        caught = catch_signals(lambda: running.cancelling() or running.cancel())
        await asyncio.wait([running])
        if not running.cancelled():
            running.result()
        return caught


def _unfinished(run_log: RunLog, caught: Sequence[int]) -> int:
    """Prints how to finish the evaluation, and returns the exit code. 0 if nothing is left to do."""
    statuses = [trial.status for trial in run_log.trials]
    resume = f"agent-tui eval resume {run_log.plan.id}"
    if caught:
        say(f"Interrupted. To go on: {resume}")
        return exit_code("interrupted", caught)
    if pending := statuses.count("pending"):
        budget = f"The budget of {format_cost(run_log.plan.budget_usd)}"
        say(f"{budget} leaves {counted(pending, 'trial')} undone. To go on: {resume} --budget USD")
        return EXIT_CODES["limit"]
    if errors := statuses.count("error"):
        say(f"{counted(errors, 'trial')} could not be graded. To try again: {resume}")
        return EXIT_CODES["failed"]
    return 0
