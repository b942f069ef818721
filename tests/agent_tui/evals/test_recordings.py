import json
import re
import shutil
from dataclasses import replace

import pytest

from agent_tui.models.scripted import call
from agent_tui.reports.stats_queries import gather
from tests.support.evals import SOLVE, UNSANDBOXED, USAGE, obey, write_task


@pytest.fixture
def replay(evaluate, tasks, tmp_path):
    return lambda *more: evaluate("run", tasks, "--replay", tmp_path / "tapes", *more, flags=UNSANDBOXED)


def test_a_recording_replays_in_another_folder_with_no_key(
    evaluate, replay, tasks, tmp_path, monkeypatch, store
):
    monkeypatch.setenv("SHOP_API_KEY", "k3y-0f-the-sh0p")
    write_task(tasks, "a", rubric=["Kind"])

    def model(request):
        if len(request.messages) > 2 or len(request.tools) == 1:
            return replace(obey(request), text="The key is k3y-0f-the-sh0p.")
        root = re.search("Workspace: (.*)", request.messages[0].text)[1]
        return replace(call("shell", command=f"cd {root} && {SOLVE}"), usage=USAGE)

    assert evaluate("run", tasks, "--record", tmp_path / "tapes", model=model).statuses == ["pass"]
    (tape,) = (tmp_path / "tapes").glob("a/*.json")
    assert "k3y-0f" not in tape.read_text()
    spent = store.spending_since(0, "default")
    tape.with_name(f"._{tape.name}").write_bytes(b"\0")

    run = replay()

    assert (run.code, run.statuses, run.requests) == (0, ["pass"], [])
    assert run.report["replayed"] and run.report["trials"][0]["verdict"]["findings"][0]["met"]
    assert (run.report["spent_usd"], store.spending_since(0, "default")) == (0, spent)
    assert [(row["project"], row["sessions"]) for row in gather(store)["projects"]] == [("evals", 1)]

    tape.write_text(json.dumps(json.loads(tape.read_text()) | {"briefing": "earlier"}))
    assert "instructions or tools have changed" in " ".join(replay().report["notes"])


def test_a_replay_that_has_drifted_says_where(evaluate, replay, tasks, tmp_path):
    (tmp_path / "there").touch()
    (tmp_path / "value").write_text("42\n")
    write_task(tasks, "a-step", f"test -e {tmp_path}/there")
    write_task(tasks, "b-files", f"cp {tmp_path}/value answer.txt")
    write_task(tasks, "c-task")
    evaluate("run", tasks, "--record", tmp_path / "tapes")
    (tmp_path / "there").unlink()
    (tmp_path / "value").write_text("43\n")
    write_task(tasks, "c-task", prompt="Something else.")
    shutil.copy(tasks / "c-task.toml", tasks / "d-new.toml")

    run = replay()

    assert (run.code, run.statuses) == (1, ["error"] * 4)
    errors = [trial["error"] for trial in run.report["trials"]]
    assert re.search(r"drifted: step 1 was .*\(exit 0\), and now is .*\(exit 1\)", errors[0])
    assert "left other files" in errors[1]
    assert "the task has changed" in errors[2]
    assert "no recording" in errors[3]
