"""Small tasks, and a model that acts on them without any state, so that trials can run side by side."""

import json
from dataclasses import replace

import pytest
import tomlkit

from agent_tui.evals.judge import TOOL
from agent_tui.evals.records import Attempt, Trial
from agent_tui.evals.report import Report, arms_of
from agent_tui.models.scripted import call, say
from agent_tui_sessions.records import Usage
from tests.support.command_line import MODEL
from tests.support.obedient import commands

SOLVE = "echo 42 > answer.txt"
USAGE = Usage(input_tokens=2000, output_tokens=500)  # one cent at gpt-4o's price
UNSANDBOXED = ("--sandbox", "local")


def write_task(folder, name="task", *lines, **keys):
    """The prompt tells an obedient model to run the lines. It passes if answer.txt then holds 42."""
    task = {
        "version": 1,
        "prompt": commands(*lines),
        "checks": ["sh graded.sh"],
        "repository": {"files": {"answer.txt": "41\n"}},
        "hidden": {"files": {"graded.sh": "grep -qx 42 answer.txt # the-hidden-test\n"}},
    }
    path = folder / f"{name}.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomlkit.dumps({key: it for key, it in (task | keys).items() if it is not None}))
    return path


def verdict(*met, score=4):
    criteria = [{"number": number, "reason": "Seen.", "met": it} for number, it in enumerate(met, 1)]
    scores = {"reason": "Fair.", "score": score}
    return replace(call(TOOL, criteria=criteria, outcome=scores, process=scores), usage=USAGE)


def is_for_the_judge(request):
    return [tool["name"] for tool in request.tools] == [TOOL]


def obey(request):
    """Each call costs a cent. As a judge, it finds the one criterion met."""
    if is_for_the_judge(request):
        return verdict(True)
    said = (line for it in request.messages if it.role == "user" for line in it.text.splitlines())
    wanted = [line[2:] for line in said if line.startswith("$ ")][_results_in(request) :]
    return replace(call("shell", command=wanted[0]) if wanted else say(), usage=USAGE)


def _results_in(request):
    return sum(message.role == "tool" for message in request.messages)


@pytest.fixture
def tasks(tmp_path):
    return tmp_path.resolve() / "my set"


@pytest.fixture
def evaluate(agent):
    """`agent-tui eval ...`, with its JSON as `.report`. A `run` gets a model, and by default no sandbox."""

    def run(action, *arguments, model=obey, flags=(*MODEL, *UNSANDBOXED)):
        given = [*map(str, arguments), *(flags if action in ("run", "swebench") else ())]
        ran = agent("eval", action, *given, "--json", replies=[model] * 200)
        ran.report = json.loads(ran.out) if ran.out else None
        ran.statuses = [trial["status"] for trial in ran.report["trials"]] if ran.report else None
        return ran

    return run


def report_with(results, name="e1", **fields):
    """`results`: for each model and task, a letter for each trial: pass, fail, error or not run."""
    statuses = {"p": "pass", "f": "fail", "e": "error", "n": "pending"}
    done = Attempt(
        session="5e55",
        status="done",
        stop=None,
        steps=2,
        seconds=3,
        cost_usd=0.5,
        usage=USAGE,
        changed_files=[],
    )
    trials = [
        Trial(task=task, model=model, variant="default", repeat=repeat, status=statuses[letter], attempt=done)
        for model, by_task in results.items()
        for task, letters in by_task.items()
        for repeat, letter in enumerate(letters, 1)
    ]
    defaults = {"created": 0, "judge": None, "replayed": False, "spent_usd": 1, "notes": []}
    defaults["tasks"] = {trial.task: "same" for trial in trials}
    return Report(evaluations=[name], arms=arms_of(trials), trials=trials, **defaults | fields)
