"""Shows how an evaluation is going, on standard error: a line for each trial, and in a terminal a bar."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TimeElapsedColumn
from rich.text import Text

from agent_tui.evals.records import Trial
from agent_tui.evals.run_log import Logbook
from agent_tui.evals.terminal_report import STYLES
from agent_tui.evals.wording import SIGNS, facts_of
from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_cost


@contextmanager
def showing_progress(logbook: Logbook) -> Iterator[Callable[[Trial], None]]:
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    total, settled = len(logbook.trials), sum(trial.is_settled for trial in logbook.trials)
    console.print(f"Evaluation {logbook.plan.id}: {counted(total - settled, 'trial')} to run.")
    columns = (BarColumn(20), MofNCompleteColumn(), _Tally(logbook), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total, completed=settled)

        def show(trial: Trial) -> None:
            bar.advance(task)
            count = f"{bar.tasks[0].completed:.0f}/{total} ".rjust(2 * len(str(total)) + 2)
            sign = (SIGNS[trial.status], STYLES.get(trial.status, ""))
            facts = one_line(f"{trial.model} · {trial.variant} · {trial.error or facts_of(trial)}", 300)
            console.print(Text.assemble((count, "dim"), sign, f" {trial.task}  ", (facts, "dim")))

        yield show


class _Tally(ProgressColumn):
    max_refresh = 0.5

    def __init__(self, logbook: Logbook) -> None:
        super().__init__()
        self._logbook = logbook

    def render(self, task: Task) -> Text:
        logbook, budget = self._logbook, self._logbook.plan.budget_usd
        counts: Counter[str] = Counter(trial.status for trial in logbook.trials)
        signs = [
            (f"{SIGNS[it]} {counts[it]}  ", STYLES[it]) for it in ("pass", "fail", "error") if counts[it]
        ]
        spent = format_cost(logbook.total_usd)
        return Text.assemble(*signs, spent + (f" of {format_cost(budget)}" if budget else ""))
