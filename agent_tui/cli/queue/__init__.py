"""The arguments of `agent-tui queue` and `worker`. An action is imported only when it runs."""

import argparse
from contextlib import closing
from functools import partial

from ..commands import Command, add_actions, add_argument_to, load
from ..options import add_setting_flags, whole_number

# Each module has `run_NAME(ledger, arguments)`, which may return an exit code.
ACTIONS = {
    "add": Command("queue.add", "queue a run: for now, for later or on a schedule"),
    "list": Command("queue.status", "list the runs and schedules, newest first"),
    "show": Command("queue.status", "print a run's state, its answer and what it waits for"),
    "wait": Command("queue.status", "follow a run until it ends or needs you; exits as a batch run does"),
    "patch": Command("queue.results", "print a run's work as a patch for `git apply`"),
    "branch": Command("queue.results", "make a branch of a run's work in this repository"),
    "steer": Command("queue.control", "tell a run something before its next step"),
    "approve": Command("queue.control", "let a waiting run make its call, or reply to its question"),
    "reject": Command("queue.control", "refuse a waiting run's call"),
    "resume": Command("queue.control", "queue an ended run again, perhaps with a new prompt"),
    "cancel": Command("queue.control", "stop runs or schedules; a run keeps its work"),
    "work": Command("queue.workers", "carry out the queued runs in this terminal"),
    "clean": Command("queue.results", "forget ended runs; without --yes, only list them"),
}
_STATUSES = ("queued", "running", "waiting", "done", "failed", "limit", "check_failed", "cancelled")


def configure_queue(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action="list", json=False, status=None, limit=50)
    actions = add_actions(parser, ACTIONS, allow_abbrev=False)
    add = partial(add_argument_to, actions)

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
    _add_host_flags(actions["work"], grace=8)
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


def _add_host_flags(parser: argparse.ArgumentParser, grace: int) -> None:
    parser.add_argument("--slots", type=whole_number(1), default=4, metavar="N", help="runs at once (4)")
    parser.add_argument("--lane", default="default", metavar="NAME", help="take the runs of this lane")
    about = f"how long steps under way may take after SIGTERM ({grace})"
    parser.add_argument("--grace", type=whole_number(), default=grace, metavar="SECONDS", help=about)
    about = "how long it may be silent before others take its runs (30)"
    parser.add_argument("--lease", type=whole_number(1), default=30, metavar="SECONDS", help=about)


def run_queue(arguments: argparse.Namespace) -> int:
    from agent_tui.runs.ledger import Ledger
    from agent_tui.wiring.stores import chosen_store

    run = load(ACTIONS, arguments.action or "list")
    with closing(chosen_store()) as store:
        return int(run(Ledger(store), arguments) or 0)


def configure_worker(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It needs the settings `broker` (Redis) and, across machines, `store` (PostgreSQL)."
    _add_host_flags(parser, grace=25)


def run_worker(arguments: argparse.Namespace) -> int:
    from .workers import work_from_broker

    work_from_broker(arguments)
    return 0
