import json

from tests.support.evals import UNSANDBOXED, write_task

FIX = {"edits": [{"path": "answer.txt", "old": "41", "new": "42"}]}
PATCH = "--- a/answer.txt\n+++ b/answer.txt\n@@ -1 +1 @@\n-41\n+42"


def test_verify_names_what_is_wrong_with_each_task(agent, tasks):
    guard = {"run": "test -f made-by-setup", "guard": True}
    write_task(
        tasks, "sound", solution={"patch": PATCH}, checks=["sh graded.sh", guard], setup="touch made-by-setup"
    )
    write_task(tasks, "trivial", checks=["true"])
    write_task(tasks, "silent", solution=FIX, checks=[{"run": "sh graded.sh", "expect": "^1 passed"}])
    write_task(tasks, "protected", solution=FIX, protected=["*.txt"])
    write_task(tasks, "slow", checks=[{"run": "sleep 60", "timeout": 0.05, "guard": True}])
    write_task(tasks, "unequipped", requires=["no-such-compiler"])

    run = agent("eval", "verify", str(tasks), *UNSANDBOXED, "--json")

    problems = {task["task"]: " ".join(task["problems"]) for task in json.loads(run.out)["tasks"]}
    assert run.code == 1
    assert problems["sound"] == ""
    assert "passes before any work" in problems["trivial"]
    assert "does not match `^1 passed`" in problems["silent"]
    assert 'protected = ["!answer.txt"]' in problems["protected"]
    assert "stopped after 0.05 s" in problems["slow"] and "doing nothing would pass" in problems["slow"]
    assert "needs `no-such-compiler`" in problems["unequipped"]
