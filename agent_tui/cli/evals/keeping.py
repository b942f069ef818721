"""`agent-tui eval list` and `delete`."""

import argparse
import json
import shutil
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from agent_tui.evals.run_log import Logbook
from agent_tui.evals.workers import forget_runs
from agent_tui.history.deletion import delete_sessions
from agent_tui.util.text import one_line
from agent_tui.util.units import counted, format_cost
from agent_tui.wiring.stores import chosen_store

from ..sessions.search import print_rows


def run_list(arguments: argparse.Namespace) -> int:
    entries = [_entry(logbook) for logbook in Logbook.every()]
    if arguments.json:
        print(json.dumps(entries))
    elif entries:
        print_rows(("id", "started", "status", "trials", "cost", "set and models"), map(_row, entries))
    else:
        print("No evaluations yet. `agent-tui eval run` starts one.")
    return 0


def run_delete(arguments: argparse.Namespace) -> int:
    logbooks = {logbook.plan.id: logbook for logbook in map(Logbook.find, arguments.ids)}
    for logbook in logbooks.values():
        with logbook.held(), closing(chosen_store()) as store:
            sessions = [store.find(session) for session in logbook.sessions if store.has(session)]
            if logbook.plan.workers:
                forget_runs(logbook, store)
            delete_sessions(store, sessions)
            shutil.rmtree(logbook.folder)
        print(f"Deleted evaluation {logbook.plan.id} and {counted(len(sessions), 'session')}.")
    return 0


def _entry(logbook: Logbook) -> dict[str, Any]:
    trials = logbook.trials
    settled = sum(trial.is_settled for trial in trials)
    return {
        **logbook.plan.model_dump(include={"id", "created", "source", "models"}),
        "status": "running" if logbook.is_held else "done" if settled == len(trials) else "unfinished",
        "trials": len(trials),
        "settled": settled,
        "spent_usd": logbook.total_usd,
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
