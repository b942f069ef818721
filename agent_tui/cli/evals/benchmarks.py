"""`agent-tui eval swebench` and `harbor`. The benchmarks' own programs give the scores."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from agent_tui.batch.progress import say
from agent_tui.errors import UsageError
from agent_tui.evals import swebench
from agent_tui.evals.golden_set import select_tasks
from agent_tui.evals.harbor_runs import WHEEL_VARIABLE, build_wheel, provider_variables
from agent_tui.evals.plan import PlanOptions
from agent_tui.evals.records import Plan
from agent_tui.evals.storage import evals_folder
from agent_tui.models.keys import available_keys

from ..options import settings_of
from .reports import Reporter, writable
from .run import budget_and_jobs, create_run_log, evaluate_and_report

DEFAULT_DATASET = "terminal-bench@2.0"
# The releases that these commands were checked against.
_HARBOR = "harbor>=0.26,<0.27"
_SWEBENCH = "swebench>=5,<6"
_HARNESS = ("-m", "swebench.harness.run_evaluation")


def run_swebench(arguments: argparse.Namespace) -> int:
    reporter = Reporter(arguments)
    source = Path(arguments.instances).expanduser().resolve()
    predictions = writable(arguments.predictions, "--predictions", ".jsonl", ".json")
    if predictions.exists():
        raise UsageError(
            f"{predictions} exists. Name another with --predictions, or go on with `agent-tui eval resume`."
        )
    repositories = _repositories(arguments.repositories)
    python = _python_with_swebench() if arguments.score else ["python"]
    more = {"repositories": repositories, "predictions": str(predictions), **budget_and_jobs(arguments)}
    tasks = select_tasks(swebench.load(source, repositories), arguments.task or ())
    run_log = create_run_log(PlanOptions(source, tasks, settings_of(arguments), more=more), reporter)
    code = evaluate_and_report(run_log, tasks, reporter)
    scoring = [*python, *_HARNESS, *_scoring_flags(run_log.plan)]
    if code or not arguments.score:
        say(f"To score the predictions, with the `swebench` package and Docker: {shlex.join(scoring)}")
        return code
    return subprocess.run(scoring, stdout=sys.__stderr__ if arguments.json else None).returncode


def run_harbor(arguments: argparse.Namespace) -> int:
    program = ["harbor"] if shutil.which("harbor") else [*_uvx(_HARBOR), "harbor"]
    names_tasks = any(
        word.partition("=")[0] in ("-p", "--path", "-d", "--dataset") for word in arguments.rest
    )
    dataset = arguments.dataset or (None if names_tasks else DEFAULT_DATASET)
    command = [
        *program,
        "run",
        "--agent",
        "agent_tui.evals.harbor_agent:AgentTui",
        "--model",
        arguments.model,
    ]
    command += [*(["--dataset", dataset] if dataset else []), *arguments.rest]
    # Harbor has an interpreter of its own, which finds the adapter inside the wheel.
    wheel = str(build_wheel(evals_folder("harbor")))
    search_path = os.pathsep.join(filter(None, [wheel, os.environ.get("PYTHONPATH")]))
    keys = provider_variables(arguments.model, available_keys())
    say(shlex.join(command))
    os.execvpe(command[0], command, os.environ | keys | {WHEEL_VARIABLE: wheel, "PYTHONPATH": search_path})


def _repositories(pattern: str) -> str:
    if "{repo}" not in pattern:
        raise UsageError(
            "--repositories must hold {repo}, as in https://github.com/{repo}.git or ~/git/{repo}."
        )
    return pattern if ":" in pattern.partition("/")[0] else os.path.abspath(os.path.expanduser(pattern))


def _scoring_flags(plan: Plan) -> list[str]:
    flags = {"dataset_name": plan.source, "predictions_path": plan.predictions, "run_id": plan.id}
    return [f"--{name}={value}" for name, value in (flags | {"max_workers": str(plan.jobs)}).items()]


def _python_with_swebench() -> list[str]:
    return [sys.executable] if find_spec("swebench") else [*_uvx(_SWEBENCH), "python"]


def _uvx(requirement: str) -> list[str]:
    if not shutil.which("uvx"):
        raise UsageError(f"This needs '{requirement}'. Install it, or install uv, which then fetches it.")
    return ["uvx", "--python", "3.12", "--from", requirement]
