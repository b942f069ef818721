"""The arguments of `agent-tui queue`. An action is imported only when it runs, so `list` is quick."""

import argparse
from contextlib import closing
from importlib import import_module
from typing import Any

from agent_tui.cli.options import add_setting_flags

from ..options import whole_number

# The module offers `run_NAME(ledger, arguments)`, which may return an exit code.
_ACTIONS = {
    "add": ("add", "queue a run: for now, for later or on a schedule"),
    "list": ("status", "list the runs and schedules, newest first"),
    "show": ("status", "print a run's state, its answer and what it waits for"),
    "wait": ("status", "follow a run until it ends or needs you; exits as a batch run does"),
    "patch": ("results", "print a run's work as a patch for `git apply`"),
    "branch": ("results", "make a branch of a run's work in this repository"),
    "steer": ("control", "tell a run something before its next step"),
    "approve": ("control", "let a waiting run make its call, or reply to its question"),
    "reject": ("control", "refuse a waiting run's call"),
    "resume": ("control", "queue an ended run again, perhaps with a new prompt"),
    "cancel": ("control", "stop runs or schedules; a run keeps its work"),
    "work": ("workers", "carry out the queued runs in this terminal"),
    "clean": ("results", "forget ended runs; without --yes, only list them"),
}
_STATUSES = ("queued", "running", "waiting", "done", "failed", "limit", "check_failed", "cancelled")


def configure_queue(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action="list", json=False, status=None, limit=50)
    subparsers = parser.add_subparsers(dest="action", metavar="ACTION")
    actions = {
        name: subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, (_, summary) in _ACTIONS.items()
    }

    def add(names: str, flag: str, help: str, **options: Any) -> None:
        for name in names.split():
            actions[name].add_argument(flag, help=help, **options)

    add("show wait patch branch steer approve reject resume", "id", "a run's id, or its start", metavar="ID")
    add("cancel", "ids", "the id of a run or schedule, or its start", metavar="ID", nargs="+")
    add("add", "prompt", "what to do; - reads standard input", metavar="PROMPT", nargs="*")
    add("resume", "words", "what to do next", metavar="PROMPT", nargs="*")
    add("steer", "words", "what to tell it", metavar="MESSAGE", nargs="+")
    add("approve", "words", "the reply, if it has asked a question", metavar="REPLY", nargs="*")
    add("reject", "words", "why, for the model", metavar="REASON", nargs="*")
    add("approve", "--always", "also allow such calls for the rest of the run", action="store_true")
    add("resume", "--max-cost", "a new limit for all that the run spends", type=float, metavar="USD")
    add("branch", "name", "the branch (default: agent-tui/ID)", metavar="NAME", nargs="?")
    add("list", "--status", "only those with this status", choices=_STATUSES, action="append")
    add("list", "--limit", "show at most this many runs (50)", type=whole_number(), default=50, metavar="N")
    add(
        "clean",
        "--older-than",
        "only those that ended more than DAYS ago",
        type=whole_number(),
        metavar="DAYS",
    )
    add("clean", "--yes", "forget them, with their patches", action="store_true")
    add("add approve reject resume", "--no-start", "start no background host", action="store_true")
    add(
        "add list show wait steer approve reject resume cancel clean",
        "--json",
        "print JSON",
        action="store_true",
    )
    add("work", "--forever", "go on waiting when nothing is queued or scheduled", action="store_true")
    add_host_flags(actions["work"], grace=8)
    _configure_add(actions["add"])


def _configure_add(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", action="store_true", help="then follow it, as `queue wait` does")
    where = parser.add_argument_group("where")
    where.add_argument("--repo", metavar="PATH|URL", help="a checkout or a git URL (default: this checkout)")
    where.add_argument("--base", metavar="REF", help="the branch, tag or commit to start from")
    where.add_argument("--no-branch", action="store_true", help="keep the work only as a patch")
    where.add_argument("--lane", default="default", metavar="NAME", help="only hosts of this lane take it")
    group = parser.add_argument_group("when")
    when = group.add_mutually_exclusive_group()
    when.add_argument("--at", metavar="TIME", help="such as 03:00 or 2030-01-31T03:00")
    when.add_argument("--in", dest="delay", metavar="DURATION", help="such as 45m, 2h or 1d12h")
    when.add_argument("--cron", metavar="EXPR", help='again and again, such as "0 3 * * mon-fri"')
    group.add_argument("--timezone", metavar="ZONE", help="of --at and --cron (default: this machine's)")
    group.add_argument("--missed", choices=("run", "skip"), help="firings that no host saw: one run, or none")
    group = parser.add_argument_group("questions")
    group.add_argument("--on-ask", choices=("pause", "deny"), help="when a call needs a person")
    add_setting_flags(parser)


def add_host_flags(parser: argparse.ArgumentParser, grace: int) -> None:
    parser.add_argument("--slots", type=whole_number(1), default=4, metavar="N", help="runs at once (4)")
    parser.add_argument("--lane", default="default", metavar="NAME", help="take the runs of this lane")
    about = f"how long steps under way may take after SIGTERM ({grace})"
    parser.add_argument("--grace", type=whole_number(), default=grace, metavar="SECONDS", help=about)
    about = "how long it may be silent before others take its runs (30)"
    parser.add_argument("--lease", type=whole_number(1), default=30, metavar="SECONDS", help=about)


def run_queue(arguments: argparse.Namespace) -> int:
    from agent_tui.runs.ledger import Ledger
    from agent_tui.wiring.stores import chosen_store

    action = arguments.action or "list"
    run = getattr(import_module(f"{__name__}.{_ACTIONS[action][0]}"), f"run_{action}")
    with closing(chosen_store()) as store:
        return int(run(Ledger(store), arguments) or 0)
