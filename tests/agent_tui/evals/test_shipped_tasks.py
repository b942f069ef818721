import json
import os
import shutil
from collections import Counter

import pytest

from agent_tui.evals.golden_set import SHIPPED, STARTER, load_set

TASKS = load_set(SHIPPED)


def test_the_set_spans_languages_and_sizes():
    tags = Counter(tag for task in TASKS for tag in task.tags)
    assert len(TASKS) == 25
    assert all(tags[tag] >= 3 for tag in ("python", "javascript", "c", "shell", "one-line", "multi-file"))
    for task in TASKS:
        changed = {*task.solution.files, *(edit.path for edit in task.solution.edits)}
        assert (len(changed) > 1) >= ("multi-file" in task.tags), task.name
        assert task.hidden.files and not set(task.hidden.files) & set(task.repository.files), task.name
        assert all(check.expect for check in task.checks), task.name


@pytest.mark.parametrize("task", [*TASKS, *load_set(STARTER)], ids=lambda task: task.name)
def test_the_check_fails_before_and_passes_after_the_solution(agent, task):
    if missing := [program for program in task.requires if not shutil.which(program)]:
        stop = pytest.fail if os.environ.get("REQUIRE_SANDBOXES") else pytest.skip
        stop(f"{missing[0]} is not installed")
    named = ["starter"] if task.path.parent == STARTER else []
    run = agent("eval", "verify", *named, "--task", task.name, "--sandbox", "local", "--json")
    (verified,) = json.loads(run.out)["tasks"]
    assert (run.code, verified["task"], verified["problems"], verified["solved"]) == (0, task.name, [], True)
