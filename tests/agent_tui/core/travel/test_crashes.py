import subprocess
import sys

import pytest

from tests.support.command_line import LOCAL, MODEL, wait_until
from tests.support.travel import session_of, sh

RUN = """
import sys
from agent_tui import cli
from agent_tui.models.client import ModelProcess
from agent_tui.models.scripted import ScriptedModel, call
reply = call("shell", command="echo one >> README.md; echo x > made; sleep .1; echo > ../started; sleep 60")
ModelProcess.spawn = lambda: ScriptedModel([reply])
cli.main(sys.argv[1:])
"""


@pytest.fixture
def killed(repo, home):
    repo.commit({"mine.txt": "old\n"})
    arguments = [sys.executable, "-c", RUN, "--batch", *MODEL, *LOCAL, "Work."]
    with subprocess.Popen(arguments, cwd=repo.path, stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: repo.has("../started"))
        process.kill()
    (live,) = home.glob("checkpoints/*/live/*")
    wait_until(lambda: "ended" in live.read_text())
    repo.write({"mine.txt": "new\n", "later.txt": "mine\n"})


@pytest.mark.parametrize("resumed", [False, True])
def test_undo_after_a_crash_takes_the_steps_work_and_spares_the_users(repo, agent, killed, resumed):
    if resumed:
        assert agent("sessions", "delete", session_of(repo, [])).code == 0
        assert agent("--batch", "-c", replies=[sh("echo two >> README.md")]).code == 0
    assert "mine.txt was written after the step had ended" in agent("undo").out
    assert (repo.read("README.md"), repo.has("made")) == (b"# Sample\n", False)
    assert (repo.read("mine.txt"), repo.read("later.txt")) == (b"new\n", b"mine\n")
