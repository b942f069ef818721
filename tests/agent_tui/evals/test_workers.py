import subprocess
import sys

from agent_tui.config.paths import EVAL_OWNER
from agent_tui.reports.stats_queries import gather
from agent_tui.runs.ledger import Ledger
from tests.support.command_line import MODEL, wait_until
from tests.support.evals import SOLVE, UNSANDBOXED, write_task
from tests.support.redis import redis, workers

__all__ = ["redis", "workers"]


def test_workers_attempt_without_the_graded_files_and_survive_the_coordinator(
    evaluate, tasks, tmp_path, workers, redis, store_url, shared_store, monkeypatch, pytestconfig
):
    monkeypatch.setenv("AGENT_TUI_STORE", store_url)
    monkeypatch.setenv("AGENT_TUI_BROKER", redis.url)
    shared = tmp_path / "shared"
    shared.mkdir()
    write_task(tasks, "a", SOLVE, rubric=["Kind"])
    write_task(tasks, "b")
    ledger = Ledger(shared_store)
    flags = ["--workers", shared, "--budget", "5", "--max-cost", "1", *MODEL, *UNSANDBOXED]
    command = [sys.executable, "-m", "tests.support.obedient", "eval", "run", tasks, *flags]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: redis.client().llen("agent-tui.default") == 2)
        finally:
            process.kill()
    queued = ledger.list()
    assert "hidden-test" not in repr(queued)
    assert [path.name for path in shared.glob("*/[!.]*")] == ["answer.txt"] * 2
    workers.start("one", module="tests.support.obedient")

    run = evaluate("resume")

    assert (run.code, run.statuses) == (0, ["pass", "fail"])
    assert {trial["session"] for trial in run.report["trials"]} == {it.id for it in queued}
    assert len(run.requests) == 1  # the judge's
    assert run.report["spent_usd"] == round(ledger.spent(EVAL_OWNER, 0) + 0.01, 8)
    assert [row["project"] for row in gather(shared_store)["projects"]] == ["evals"]
    assert (ledger.list(), list(shared.iterdir())) == ([], [])
