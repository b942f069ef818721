"""The words and figures that the terminal's report and the page share."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from agent_tui.util.units import counted, format_cost, format_seconds

from .records import Trial
from .report import Arm, Difference, Report

SIGNS = {"pass": "✓", "fail": "✗", "error": "!", "ungraded": "○", "pending": "·"}
LEGEND = "✓ pass  ✗ fail  ! error  · not run"
NOTHING = "–"


def percent(rate: float) -> str:
    """Never rounds a failure away, nor a pass."""
    return f"{rate:.1%}" if 0.99 < rate < 1 or 0 < rate < 0.01 else f"{rate:.0%}"


def format_difference(change: Difference) -> str:
    low, high = change.interval
    return f"{change.difference * 100:+.0f} ({low * 100:+.0f} to {high * 100:+.0f})"


def headline(report: Report) -> str:
    parts = [counted(len(report.tasks), "task"), counted(len(report.trials), "trial")]
    parts.append("cost unknown" if report.spent_usd is None else f"{format_cost(report.spent_usd)} spent")
    if report.judge:
        cost = sum(arm.judge_cost_usd or 0 for arm in report.arms)
        parts.append(f"judged by {report.judge}" + (f" for {format_cost(cost)}" if cost else ""))
    return " · ".join(parts)


def facts_of(trial: Trial) -> str:
    if trial.attempt is None:
        return ""
    done = trial.attempt
    parts = [counted(done.steps, "step"), format_cost(done.cost_usd), format_seconds(done.seconds)]
    return " · ".join(
        parts if done.status == "done" else [*parts, f"stopped: {done.status.replace('_', ' ')}"]
    )


def measures(arms: Sequence[Arm]) -> dict[str, list[str]]:
    """Each measure that any arm has, with every arm's figure."""
    shown = {name: [show(arm) or NOTHING for arm in arms] for name, show in _MEASURES.items()}
    return {name: figures for name, figures in shown.items() if set(figures) != {NOTHING}}


def grid(report: Report) -> dict[str, list[list[Trial]]]:
    """For each task, each arm's trials."""
    cells: dict[tuple[str, str, str], list[Trial]] = defaultdict(list)
    for trial in report.trials:
        cells[trial.task, trial.model, trial.variant].append(trial)
    return {task: [cells[task, arm.model, arm.variant] for arm in report.arms] for task in report.tasks}


def _shown(value: float | None, show: Callable[[float], str]) -> str | None:
    return None if value is None else show(value)


_MEASURES: dict[str, Callable[[Arm], str | None]] = {
    "Pass rate": lambda arm: _shown(arm.pass_rate, percent),
    "95% interval": lambda arm: arm.interval and " to ".join(map(percent, arm.interval)),
    "Points over the first": lambda arm: format_difference(arm.versus_first) if arm.versus_first else None,
    "Trials passed": lambda arm: f"{arm.passed} of {arm.passed + arm.failed}" if arm.task_rates else None,
    "Errors": lambda arm: _shown(arm.errors or None, str),
    "Not graded here": lambda arm: _shown(arm.ungraded or None, str),
    "Not run": lambda arm: _shown(arm.pending or None, str),
    "Cost per trial": lambda arm: _shown(arm.mean_cost_usd, format_cost),
    "Time per trial": lambda arm: _shown(arm.mean_seconds, format_seconds),
    "Steps per trial": lambda arm: _shown(arm.mean_steps, "{:.1f}".format),
    "Outcome, of 5": lambda arm: _shown(arm.mean_outcome, "{:.1f}".format),
    "Process, of 5": lambda arm: _shown(arm.mean_process, "{:.1f}".format),
}
