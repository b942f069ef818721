"""Runs attempts on the queue's workers. They get only a repository and a prompt; grading stays here.

A run stays in the ledger until its cost is logged. So after a crash, a run that is still there is waited for
rather than started again.
"""

import asyncio
import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from agent_tui.config.paths import EVAL_OWNER
from agent_tui.errors import UsageError
from agent_tui.runs.broker import configured_broker, dispatch
from agent_tui.runs.follow import wait_until_settled
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import Cancel, RunRecord, RunSpec, WrongState
from agent_tui.wiring.stores import chosen_store
from agent_tui_sessions.store import Store, new_id

from .attempt import Assignment, AttemptResult, attempt_of
from .budget import EvalBudget
from .environment import settings_under, with_answers_hidden
from .errors import EvalError
from .layers import build_start
from .records import Plan
from .run_log import RunLog
from .storage import in_thread
from .task import Task

_SECONDS_TO_STOP = 15


def check_workers(plan: Plan, tasks: Sequence[Task]) -> None:
    if not configured_broker():
        raise UsageError("--workers needs the workers' broker. Set AGENT_TUI_BROKER to its redis:// URL.")
    with closing(chosen_store()) as store:
        if not store.shared:
            raise UsageError(
                "--workers needs the workers' store. Set AGENT_TUI_STORE to its postgresql:// URL."
            )
    if not Path(plan.workers or "").is_dir():
        raise UsageError(
            f"--workers {plan.workers} is not a folder. Name one that the workers see at this path."
        )
    if plan.budget_usd is not None and settings_under(plan.settings).max_cost is None:
        raise UsageError("With --workers, --budget sets aside each trial's limit. Give --max-cost too.")
    for task in tasks:
        if task.setup:
            raise UsageError(f"Workers cannot run the `setup` of {task.name}. Put that into an image.")


class Workers:
    """Queues attempts as runs, and waits for them."""

    def __init__(self, run_log: RunLog, budget: EvalBudget, store: Store) -> None:
        self._plan = run_log.plan
        self._budget = budget
        self._ledger = Ledger(store)

    async def attempt(self, assignment: Assignment, earlier: str | None) -> AttemptResult:
        """Has a worker attempt the task.

        If the trial has an `earlier` session, it waits for that run instead.
        """
        most = settings_under(assignment.flags).max_cost or 0
        async with self._budget.reserve(most) as granted:
            found = self._ledger.starting_with(earlier) if earlier else []
            if not found and granted < most:
                raise self._budget.run_out()
            run = await self._until_ended(found[0] if found else await self._start(assignment))
            patch = self._ledger.patch(run.id)
            self._close(run)
        if run.result is None or run.status == "cancelled":
            raise EvalError(run.error or f"The worker's run ended as {run.status}.")
        events = self._ledger.store.events(run.id)
        self._ledger.store.rename(run.id, assignment.title)
        whole = run.result | {"cost_usd": run.cost_usd, "steps": run.steps}  # it may have had several workers
        return AttemptResult(attempt_of(whole, events, events[-1].at - events[0].at if events else 0), patch)

    async def _start(self, assignment: Assignment) -> RunRecord:
        root = Path(self._plan.workers or "", f"eval-{self._plan.id}-{new_id()}")
        spec = RunSpec(
            repository=str(root),
            prompt=assignment.variant.prompt_for(assignment.task),
            owner=EVAL_OWNER,
            settings=with_answers_hidden(assignment.task, assignment.flags),
            make_branch=False,
            labels={"eval": self._plan.id, "task": assignment.task.name},
        )
        try:
            await in_thread(build_start, assignment.task, assignment.variant, root)
            run = self._ledger.add(spec)
        except BaseException:
            shutil.rmtree(root, ignore_errors=True)
            raise
        assignment.on_session(run.id)
        return run

    async def _until_ended(self, run: RunRecord) -> RunRecord:
        try:
            await asyncio.to_thread(dispatch, configured_broker() or "", run.id)
            return await wait_until_settled(self._ledger, run.id)
        except asyncio.CancelledError:
            with suppress(WrongState, TimeoutError):  # a run that has just ended is left for `resume`
                self._ledger.post(run.id, Cancel())
                self._close(
                    await asyncio.wait_for(wait_until_settled(self._ledger, run.id), _SECONDS_TO_STOP)
                )
            raise

    def _close(self, run: RunRecord) -> None:
        self._budget.spend(run.cost_usd)
        _forget(self._ledger, run)


def forget_runs(run_log: RunLog, store: Store) -> None:
    """Removes the runs that a killed evaluation left in the ledger. Raises if one is still active."""
    ledger = Ledger(store)
    for session in run_log.sessions:
        for run in ledger.starting_with(session):
            _forget(ledger, run)


def _forget(ledger: Ledger, run: RunRecord) -> None:
    ledger.remove(run.id)
    shutil.rmtree(run.spec.repository, ignore_errors=True)
