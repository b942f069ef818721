"""`agent-tui eval report`, `list` and `delete`."""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from agent_tui.errors import UsageError
from agent_tui.evals.gate import GateCriteria
from agent_tui.evals.html_report import to_html
from agent_tui.evals.junit import to_junit
from agent_tui.evals.report import Report, load_report, side_by_side
from agent_tui.evals.run_log import RunLog
from agent_tui.evals.storage import write_text
from agent_tui.evals.terminal_report import print_report
from agent_tui.evals.workers import forget_runs
from agent_tui.history.checkpoint_storage import delete_sessions
from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_cost
from agent_tui.wiring.stores import chosen_store

from ..output import print_rows

GATE_FAILED = 5


def _to_json(report: Report) -> str:
    return report.model_dump_json(indent=1) + "\n"


_FORMATS: dict[str, Callable[[Report], str]] = {".json": _to_json, ".xml": to_junit, ".html": to_html}


class Reporter:
    """Writes a report as the flags ask. The flags are checked up front, so a mistake shows before a run."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._as_json = arguments.json
        self._files = [writable(name, "--report", *_FORMATS) for name in arguments.report or ()]
        if arguments.tolerance and arguments.baseline is None:
            raise UsageError("--tolerance is the drop allowed against a baseline. Give --baseline too.")
        self.standard = GateCriteria(
            None if arguments.baseline is None else load_report(arguments.baseline),
            arguments.tolerance / 100,
            None if arguments.min_pass_rate is None else arguments.min_pass_rate / 100,
        )

    def publish(self, report: Report) -> int:
        gate = self.standard.judge(report) if self.standard.is_set else None
        report = report.model_copy(update={"gate": gate})
        for path in self._files:
            write_text(path, _FORMATS[path.suffix.lower()](report))
        if self._as_json:
            print(report.model_dump_json())
        else:
            print_report(report)
        return GATE_FAILED if gate and not gate.passed else 0


def run_report(arguments: argparse.Namespace) -> int:
    reporter = Reporter(arguments)
    reports = [load_report(name) for name in arguments.ids or [None]]
    if len({report.evaluations[0] for report in reports}) < len(reports):
        raise UsageError("One evaluation is named twice. Name each once.")
    return reporter.publish(side_by_side(reports) if reports[1:] else reports[0])


def writable(name: str, flag: str, *suffixes: str) -> Path:
    path = Path(name).expanduser().absolute()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise UsageError(f"{flag} {name}: name a file that ends in {' or '.join(suffixes)}.")
    make_folder(path.parent, flag)
    return path


def make_folder(folder: Path, flag: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"{flag}: {folder} cannot be written to: {error.strerror}. Name another.") from error


def run_list(arguments: argparse.Namespace) -> int:
    entries = [_entry(run_log) for run_log in RunLog.every()]
    if arguments.json:
        print(json.dumps(entries))
    elif entries:
        print_rows(("id", "started", "status", "trials", "cost", "set and models"), map(_row, entries))
    else:
        print("No evaluations yet. `agent-tui eval run` starts one.")
    return 0


def run_delete(arguments: argparse.Namespace) -> int:
    run_logs = {run_log.plan.id: run_log for run_log in map(RunLog.find, arguments.ids)}
    for run_log in run_logs.values():
        with run_log.held(), closing(chosen_store()) as store:
            sessions = [store.find(session) for session in run_log.sessions if store.has(session)]
            if run_log.plan.workers:
                forget_runs(run_log, store)
            delete_sessions(store, sessions)
            shutil.rmtree(run_log.folder)
        print(f"Deleted evaluation {run_log.plan.id} and {counted(len(sessions), 'session')}.")
    return 0


def _entry(run_log: RunLog) -> dict[str, Any]:
    trials = run_log.trials
    settled = sum(trial.is_settled for trial in trials)
    return {
        **run_log.plan.model_dump(include={"id", "created", "source", "models"}),
        "status": "running" if run_log.is_held else "done" if settled == len(trials) else "unfinished",
        "trials": len(trials),
        "settled": settled,
        "spent_usd": run_log.total_usd,
    }


def _row(entry: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (entry["id"], "cyan"),
        (time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["created"])), ""),
        (entry["status"], "green" if entry["status"] == "done" else "yellow"),
        (f"{entry['settled']}/{entry['trials']}", ""),
        (format_cost(entry["spent_usd"]), ""),
        (one_line(f"{Path(entry['source']).name} · {', '.join(entry['models'])}"), ""),
    ]
