"""Decides what an evaluation will run, and checks that before any money is spent."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_tui.core.model_selection import AUTO, ModelSelection, select_models
from agent_tui.errors import UsageError
from agent_tui.models.discovery import missing_key, served_model
from agent_tui.models.providers import split
from agent_tui.wiring.tool_environment import sandbox_profile
from agent_tui_sandboxes.backends.factory import open_sandbox
from agent_tui_sandboxes.protocol import SandboxSpec
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.store import new_id

from .budget import no_price
from .environment import settings_under, trial_flags
from .layers import fingerprint
from .recordings import recordings_in
from .records import Plan
from .storage import evals_folder, scratch_in
from .task import Task, Variant
from .workers import check_workers

MOST_TRIALS = 100_000


@dataclass(frozen=True)
class PlanOptions:
    """What the user asked for. Empty fields are filled from their settings, or from the recordings."""

    source: Path
    tasks: Sequence[Task]
    settings: Mapping[str, Any]
    models: Sequence[str] = ()
    variants: Sequence[Variant] = ()
    repeats: int | None = None
    judge: str | None = None
    is_judged: bool = True
    more: Mapping[str, Any] = field(default_factory=dict)  # further fields of the plan


async def make_plan(options: PlanOptions) -> Plan:
    variants = options.variants or [Variant()]
    if len({variant.name for variant in variants}) < len(variants):
        raise UsageError("Two variants have the same name, which is their file's. Rename one.")
    settle = _as_recorded if options.more.get("replay") else _as_set
    models, repeats, judge = await settle(options)
    has_rubric = any(task.rubric for task in options.tasks)
    judge = judge if options.is_judged and has_rubric else None
    for task in options.tasks:
        if task.rubric and not (task.checks or task.answer or judge):
            raise UsageError(f"Only a judge can grade {task.name}. Give it `checks`, or let it be judged.")
    if len(options.tasks) * len(models) * len(variants) * repeats > MOST_TRIALS:
        raise UsageError(f"An evaluation can have {MOST_TRIALS:,} trials. Split it.")
    return Plan(
        id=new_id()[:8],
        created=time.time(),
        source=str(options.source.expanduser().resolve()),
        tasks={task.name: fingerprint(task) for task in options.tasks},
        models=list(dict.fromkeys(models)),
        variants={it.name: it.model_dump(mode="json", exclude_defaults=True) for it in variants},
        repeats=repeats,
        settings=dict(options.settings),
        judge=judge,
        **await _default_jobs(options, models)
        | {key: value for key, value in options.more.items() if value is not None},
    )


async def check_plan(plan: Plan, tasks: Sequence[Task]) -> None:
    """Raises for a missing key, price or sandbox, which would otherwise make an error of every trial."""
    await _check_sandbox(plan.settings)
    if plan.replay:
        return
    if plan.workers:
        check_workers(plan, tasks)
    for content in plan.variants.values():
        flags = trial_flags(tasks[0], Variant(**content), plan.settings)
        if settings_under(flags).api_base and len({split(model)[0] for model in plan.models}) > 1:
            raise UsageError(
                "`api_base` would get the keys of several providers. Give each its own variable, such as "
                "OPENAI_API_BASE, or run them apart and compare with `agent-tui eval report ID ID`."
            )
        for model in () if plan.workers else plan.models:
            selection, _ = await select_models(settings_under({**flags, "model": model}))
            _check_price(plan, selection, selection.model)
    if plan.judge:
        selection = ModelSelection(settings_under(plan.settings), plan.models[0])
        if problem := await asyncio.to_thread(missing_key, plan.judge, selection.api_base(plan.judge)):
            raise UsageError(f"The judge {problem}")
        _check_price(plan, selection, plan.judge)


def unchanged(plan: Plan, tasks: Sequence[Task]) -> list[Task]:
    """The plan's tasks. Raises if one has changed, since results of two versions must not be mixed."""
    now = {task.name: task for task in tasks}
    for name, then in plan.tasks.items():
        if name not in now or fingerprint(now[name]) != then:
            raise UsageError(
                f"The task {name} in {plan.source} has changed or gone since this evaluation began. "
                "Put it back, or start a new evaluation."
            )
    return [now[name] for name in plan.tasks]


async def _default_jobs(options: PlanOptions, models: Sequence[str]) -> dict[str, Any]:
    """Limits a local model to one job: parallel trials would wait for each other and time out."""
    if options.more.get("replay"):
        return {}
    api_base = settings_under(options.settings).api_base
    return {"jobs": 1} if any([await served_model(model, api_base) for model in models]) else {}


async def _as_set(options: PlanOptions) -> tuple[Sequence[str], int, str | None]:
    settings = settings_under(options.settings)
    models = options.models or [settings.model or (await select_models(settings))[0].model]
    judge = options.judge or settings.models.get("judge") or models[0]
    if judge == AUTO:
        judge = (await select_models(settings.model_copy(update={"model": AUTO})))[0].model
    return models, options.repeats or 1, judge


async def _as_recorded(options: PlanOptions) -> tuple[Sequence[str], int, str | None]:
    recordings = recordings_in(Path(options.more["replay"]), [task.name for task in options.tasks])
    models = options.models or sorted({recording.model for recording in recordings})
    judge = next((recording.verdict.model for recording in recordings if recording.verdict), None)
    return models, options.repeats or max(recording.repeat for recording in recordings), judge


def _check_price(plan: Plan, selection: ModelSelection, model: str) -> None:
    if plan.budget_usd is not None and selection.info(model).price is None:
        raise UsageError(no_price(model))


async def _check_sandbox(flags: Mapping[str, Any]) -> None:
    settings = settings_under(flags)
    async with scratch_in(evals_folder("scratch")) as scratch:
        spec = SandboxSpec(Workspace(scratch, scratch), scratch, sandbox_profile(settings))
        await (await open_sandbox(settings.sandbox, spec)).close()
