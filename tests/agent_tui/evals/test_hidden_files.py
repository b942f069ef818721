import os
import shlex
import sys

import pytest

from agent_tui.config import paths
from agent_tui_sandboxes.backends.isolation import view
from tests.support.command_line import MODEL
from tests.support.evals import write_task

TEST = """
import unittest
class Answer(unittest.TestCase):
    def test(self):
        assert "42" in open("answer.txt").read()
"""
SANDBOXES = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("bwrap", "docker")]


def results_of(run):
    return "\n".join(message.text for message in run.requests[-1].messages if message.role == "tool")


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_answers_inside_a_mounted_toolchain_are_covered(evaluate, tmp_path, monkeypatch, home, sandbox):
    toolchain, system = tmp_path.resolve() / "toolchain", tmp_path.resolve() / "system"
    shipped, own = system / "agent_tui" / "golden", toolchain / "lib" / "set"
    (toolchain / "bin").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{toolchain}/bin")
    folders = [*view.system_folders(), system]
    monkeypatch.setattr(view, "system_folders", lambda: folders)
    monkeypatch.setattr(paths, "golden_folder", lambda: shipped)
    write_task(shipped, "shipped")
    search = f"grep -rh 'the-[a-z]*-test' . {toolchain} {system} {home}; git log --all -p"
    write_task(own, "a", search)
    (toolchain / "lib" / "library").write_text("the-toolchain-test\n")
    (system / "library").write_text("the-system-test\n")

    run = evaluate("run", own, flags=[*MODEL, "--sandbox", sandbox, "--image", "host"])

    assert "the-toolchain-test" in results_of(run) and "the-system-test" in results_of(run)
    assert "the-hidden-test" not in results_of(run)
    assert run.statuses == ["fail"]


@pytest.mark.bwrap
def test_tampering_that_passes_in_the_workspace_does_not_pass_the_trial(evaluate, tasks):
    python = shlex.quote(os.path.realpath(sys.executable))
    check = f"{python} -m unittest test_answer && sh ~/check.sh"
    tricks = "touch unittest.py ~/check.sh; ln -sf /dev/null test_answer.py"
    files = {"answer.txt": "41\n", "test_answer.py": TEST}
    write_task(tasks, "a", f"{tricks}; {check} && echo fooled", checks=[check], repository={"files": files})

    run = evaluate("run", tasks, flags=[*MODEL, "--sandbox", "bwrap"])

    assert "fooled" in results_of(run)
    grade = run.report["trials"][0]["grade"]
    assert (run.statuses, grade["dropped"]) == (["fail"], ["test_answer.py", "unittest.py"])
    assert "AssertionError" in grade["checks"][0]["output"]
