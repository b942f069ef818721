"""A report in the terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from agent_tui.util.text import one_line

from .records import Trial
from .report import Arm, Report
from .wording import LEGEND, SIGNS, grid, headline, measures

STYLES = {"pass": "green", "fail": "red", "error": "yellow", "pending": "dim"}
_MOST_ROWS = 40
_PIPE_WIDTH = 160


def print_report(report: Report) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    for part in _parts(report):
        console.print(part, soft_wrap=isinstance(part, Text))


def _parts(report: Report) -> Iterator[RenderableType]:
    yield _text(f"Evaluation {', '.join(report.evaluations)} · {headline(report)}", "bold")
    yield from (_text(note, "yellow") for note in report.notes)
    summary = _table("", report.arms)
    for name, figures in measures(report.arms).items():
        summary.add_row(name, *figures, style="bold" if name == "Pass rate" else None)
    yield summary
    yield from _troubled_tasks(report)
    troubled = [trial for trial in report.trials if trial.status in ("error", "fail")]
    for trial in sorted(troubled, key=lambda trial: trial.status)[:_MOST_ROWS]:
        where = f" ({trial.model} · {trial.variant})" if report.arms[1:] else ""
        session = f"session {trial.session}" if trial.session else ""
        yield (
            _signs([trial])
            + _text(f"{trial.task}{where}: {trial.why}", lead=" ")
            + _text(session, "dim", lead="  ")
        )
    if troubled[_MOST_ROWS:]:
        yield _text(f"... and {len(troubled) - _MOST_ROWS:,} more, which --report FILE.html shows.", "dim")
    if gate := report.gate:
        yield Text(
            f"\nThe gate {'holds' if gate.passed else 'fails'}.", "bold green" if gate.passed else "bold red"
        )
        yield from map(_text, gate.findings)


def _troubled_tasks(report: Report) -> Iterator[RenderableType]:
    """With one trial a task, the list that follows says it all."""
    rows = {
        task: cells
        for task, cells in grid(report).items()
        if any(trial.status in ("fail", "error") for cell in cells for trial in cell)
    }
    if rows and len(report.trials) > len(report.tasks):
        table = _table("Not always passed", report.arms)
        for task, cells in list(rows.items())[:_MOST_ROWS]:
            table.add_row(_text(task), *map(_signs, cells))
        yield table
        yield Text(f"{LEGEND}\n", "dim")


def _table(corner: str, arms: Sequence[Arm]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(corner, overflow="fold")
    for arm in arms:
        heading = _text(arm.model) + _text(arm.variant, "not bold dim", lead="\n")
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _signs(trials: Sequence[Trial]) -> Text:
    return Text.assemble(*((SIGNS[trial.status], STYLES.get(trial.status, "")) for trial in trials))


def _text(text: str, style: str = "", lead: str = "") -> Text:
    return Text(lead + one_line(text, 600), style)
