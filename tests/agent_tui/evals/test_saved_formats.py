"""Files of each released version, made with a scripted model. They must never be made again."""

import json
import shutil
from pathlib import Path

from agent_tui.evals.gate import GateCriteria
from agent_tui.evals.report import load_report
from agent_tui.evals.run_log import RunLog
from tests.support.evals import UNSANDBOXED

SAVED = Path(__file__).parents[2] / "fixtures" / "evals" / "1"


def test_a_saved_task_variant_recording_and_baseline_still_work_together(evaluate):
    files = (
        "--variant",
        SAVED / "brief.toml",
        "--replay",
        SAVED / "replies",
        "--baseline",
        SAVED / "report.json",
    )
    run = evaluate("run", SAVED / "set", *files, flags=UNSANDBOXED)
    assert (run.code, run.statuses, run.report["gate"]["passed"]) == (0, ["pass"], True)


def test_a_saved_evaluation_gives_the_report_that_it_gave(evaluate, home):
    shutil.copytree(SAVED / "runs", home / "evals" / "runs")
    saved = json.loads((SAVED / "report.json").read_text())
    for trial in saved["trials"]:
        trial["attempt"] |= {"answer": "", "warning": None}  # fields that were added later
    assert evaluate("report").report == saved
    run_log = RunLog.find(None)
    assert run_log.patch(run_log.trials[0]).endswith(b"-41\n+42\n")


def test_the_gate_says_when_the_baseline_had_a_judge_and_the_run_has_none():
    baseline = load_report(str(SAVED / "report.json"))
    unjudged = baseline.model_copy(update={"trials": [it.but(verdict=None) for it in baseline.trials]})
    assert "graded by checks alone" in GateCriteria(baseline).judge(unjudged).findings[-1]
    assert "graded by" not in GateCriteria(baseline).judge(baseline).findings[-1]
