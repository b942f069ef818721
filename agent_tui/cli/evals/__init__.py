"""`agent-tui eval`: its commands and their flags. Each command's module is loaded only to run it."""

import argparse
import math

from ..commands import Command, add_actions, load
from ..options import add_sandbox_flags, whole_number

# Each module has `run_NAME(arguments)`, which returns an exit code.
ACTIONS = {
    "run": Command("evals.run", "run a set of tasks, grade them and report"),
    "resume": Command("evals.run", "go on with an evaluation, and try its errors again"),
    "report": Command("evals.reports", "report on evaluations, side by side"),
    "list": Command("evals.reports", "list the evaluations"),
    "delete": Command("evals.reports", "delete evaluations, with their sessions"),
    "verify": Command("evals.tasks", "prove that each check fails before, and passes after, the solution"),
    "add": Command("evals.tasks", "turn a session into a task"),
    "swebench": Command("evals.benchmarks", "attempt SWE-bench instances, and write predictions"),
    "harbor": Command("evals.benchmarks", "run a Harbor benchmark, such as Terminal-Bench, with this agent"),
}
_SET_HELP = "a folder of tasks, one task, or `starter` (default: the 25 shipped tasks)"
_count = whole_number(1, 1000)
_Parsers = dict[str, argparse.ArgumentParser]


def configure_eval(parser: argparse.ArgumentParser) -> None:
    actions = add_actions(parser, ACTIONS, required=True, metavar="COMMAND", allow_abbrev=False)
    _add_running_commands(actions)
    _add_result_commands(actions)
    _add_authoring_commands(actions)
    _add_benchmark_commands(actions)


def run_eval(arguments: argparse.Namespace) -> int:
    return int(load(ACTIONS, arguments.action)(arguments))


def _add_running_commands(actions: _Parsers) -> None:
    run = actions["run"]
    _add_selection(run)
    compared = run.add_argument_group("what is compared")
    compared.add_argument(
        "-m", "--model", dest="model_names", action="append", metavar="NAME", help="repeatable"
    )
    compared.add_argument("--variant", action="append", metavar="FILE", help="or `default`; repeatable")
    compared.add_argument("--repeats", type=_count, metavar="N", help="trials of each task (1)")
    judge = compared.add_mutually_exclusive_group()
    judge.add_argument("--judge", metavar="MODEL", help="scores the rubrics (default: the `judge` role)")
    judge.add_argument("--no-judge", action="store_true", help="grade by the checks alone")
    _add_trial_settings(run)
    _add_budget_and_jobs(run)
    how = run.add_argument_group("recordings and workers").add_mutually_exclusive_group()
    how.add_argument("--record", metavar="FOLDER", help="keep the models' replies there")
    how.add_argument("--replay", metavar="FOLDER", help="use the replies kept there; needs no key")
    how.add_argument("--workers", metavar="FOLDER", help="attempt on the broker's workers, which see FOLDER")
    _add_reporting(run)

    resume = actions["resume"]
    resume.add_argument("id", nargs="?", metavar="ID", help="default: the newest")
    _add_budget_and_jobs(resume)
    _add_reporting(resume)


def _add_result_commands(actions: _Parsers) -> None:
    report = actions["report"]
    report.add_argument("ids", nargs="*", metavar="ID", help="or a JSON report (default: the newest)")
    _add_reporting(report)
    listing = actions["list"]
    listing.add_argument("--json", action="store_true", help="print them as JSON")
    delete = actions["delete"]
    delete.add_argument("ids", nargs="+", metavar="ID")


def _add_authoring_commands(actions: _Parsers) -> None:
    verify = actions["verify"]
    _add_selection(verify)
    add_sandbox_flags(verify)
    verify.add_argument("-j", "--jobs", type=_count, default=4, metavar="N", help="tasks at once (4)")
    verify.add_argument("--json", action="store_true", help="print the result as JSON")

    add = actions["add"]
    add.add_argument("session", metavar="SESSION")
    add.add_argument("--to", metavar="SET", help="default: .agent-tui/evals in the session's repository")
    add.add_argument("--name", help="default: from the prompt")
    add.add_argument("--turn", type=_count, default=1, metavar="N", help="start from this message (1)")
    add.add_argument("--check", action="append", metavar="CMD", help="default: the session's; repeatable")
    add.add_argument(
        "--rubric", action="append", metavar="TEXT", help="a criterion for the judge; repeatable"
    )
    add.add_argument(
        "--hidden", action="append", metavar="PATH", help="a graded file or folder, as it is now"
    )
    add.add_argument("--solved", action="store_true", help="the files as they are now are the solution")


def _add_benchmark_commands(actions: _Parsers) -> None:
    swebench = actions["swebench"]
    swebench.add_argument("instances", metavar="FILE", help="instances as JSON or JSON Lines")
    swebench.add_argument(
        "--task", action="append", metavar="ID", help="only this instance or glob; repeatable"
    )
    swebench.add_argument("-m", "--model", metavar="NAME", help="a litellm model name")
    swebench.add_argument("--predictions", default="predictions.jsonl", metavar="FILE", help="(%(default)s)")
    swebench.add_argument(
        "--repositories", default="https://github.com/{repo}.git", metavar="URL", help="(%(default)s)"
    )
    swebench.add_argument("--score", action="store_true", help="then run SWE-bench's own harness")
    _add_trial_settings(swebench)
    _add_budget_and_jobs(swebench)
    _add_reporting(swebench, gate=False)

    harbor = actions["harbor"]
    harbor.add_argument("-m", "--model", required=True, metavar="NAME", help="a litellm model name")
    harbor.add_argument("--dataset", metavar="NAME", help="default: terminal-bench@2.0")
    harbor.add_argument("rest", nargs="*", metavar="-- ARGUMENT", help="passed on to `harbor run`")


def _add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("set", nargs="?", metavar="SET", help=_SET_HELP)
    parser.add_argument("--task", action="append", metavar="NAME", help="only this task or glob; repeatable")
    parser.add_argument("--tag", action="append", help="only tasks with this tag; repeatable")


def _add_trial_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings of each trial")
    group.add_argument("--api-base", metavar="URL", help="another endpoint")
    group.add_argument("--context-window", type=int, metavar="TOKENS", help="where it is not known")
    group.add_argument("--effort", metavar="LEVEL", help="reasoning effort, such as low, medium or high")
    group.add_argument("--tool-calls", choices=("auto", "native", "text"), help="how calls are asked for")
    group.add_argument(
        "--small-model", action=argparse.BooleanOptionalAction, help="a short prompt, few tools"
    )
    add_sandbox_flags(group)
    group.add_argument("--sandbox-profile", metavar="NAME", help="a named image, mounts and limits")
    group.add_argument("--allow", action="append", metavar="RULE", help="such as 'net(registries)'")
    group.add_argument("--deny", action="append", metavar="RULE", help="refuse; deny wins")
    group.add_argument("--max-cost", type=float, metavar="USD", help="for one trial")
    group.add_argument("--max-steps", type=int, metavar="N", help="for one trial (100)")
    group.add_argument("--max-time", type=float, metavar="SECONDS", help="for one trial (1800)")
    group.add_argument("--profile", metavar="NAME", help="a named set of settings")


def _add_budget_and_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--budget", type=_dollars, metavar="USD", help="never spend more in all")
    parser.add_argument(
        "-j", "--jobs", type=_count, metavar="N", help="trials at once (4; 1 on a local server)"
    )


def _add_reporting(parser: argparse.ArgumentParser, gate: bool = True) -> None:
    group = parser.add_argument_group("reports")
    group.add_argument("--json", action="store_true", help="print the report as JSON")
    group.add_argument("--report", action="append", metavar="FILE", help=".json, .xml or .html; repeatable")
    parser.set_defaults(baseline=None, tolerance=0.0, min_pass_rate=None)
    if gate:
        group.add_argument(
            "--baseline", metavar="ID", help="or a JSON report; exit 5 if the pass rate is lower"
        )
        group.add_argument(
            "--tolerance", type=_percent, default=0.0, metavar="POINTS", help="the drop allowed (0)"
        )
        group.add_argument("--min-pass-rate", type=_percent, metavar="PERCENT", help="exit 5 below this")


def _dollars(text: str) -> float:
    if not 0 < (usd := _number(text.removeprefix("$"))) < math.inf:
        raise argparse.ArgumentTypeError("give an amount above 0, such as 2.50")
    return usd


def _percent(text: str) -> float:
    if not 0 <= (percent := _number(text.removesuffix("%"))) <= 100:
        raise argparse.ArgumentTypeError("give a percentage from 0 to 100")
    if 0 < percent < 1 and not text.endswith("%"):
        raise argparse.ArgumentTypeError(
            f"this is a percentage: write {percent * 100:g}, or {text}% if meant"
        )
    return percent


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
