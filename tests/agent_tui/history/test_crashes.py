import resource
import subprocess
import sys

import pytest

from tests.support.command_line import MODEL, wait_until
from tests.support.history import session_of, sh
from tests.support.sandboxes import BWRAP

WORK = "echo one >> README.md; echo x > made; sleep .1; echo > started; until [ -e go ]; do sleep .02; done"
RUN = f"""
import sys
from agent_tui import cli
from agent_tui.models.client import ModelProcess
from agent_tui.models.scripted import ScriptedModel, call
ModelProcess.spawn = lambda: ScriptedModel([call("shell", command={WORK!r})])
cli.main(sys.argv[1:])
"""


def start(repo, sandbox):
    repo.commit({"mine.txt": "old\n", "unwanted.txt": "old\n"})
    arguments = [
        sys.executable,
        "-c",
        RUN,
        "--batch",
        *MODEL,
        "--sandbox",
        sandbox,
        "--mode",
        "auto",
        "Work.",
    ]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen(arguments, cwd=repo.path, **quiet)
    wait_until(lambda: repo.has("started"))
    return process


def kill(process, home):
    process.kill()
    process.wait()
    (live,) = home.glob("checkpoints/*/live/*")
    wait_until(lambda: "ended" in live.read_text())


def assert_only_the_users_work_is_left(repo):
    assert (repo.read("README.md"), repo.has("made")) == (b"# Sample\n", False)
    assert (repo.read("mine.txt"), repo.read("later.txt")) == (b"new\n", b"mine\n")


@pytest.mark.parametrize("resumed", [False, True])
def test_undo_after_a_crash_takes_the_steps_work_and_spares_the_users(repo, agent, home, resumed):
    kill(start(repo, "local"), home)
    repo.write({"mine.txt": "new\n", "later.txt": "mine\n"})
    if resumed:
        assert agent("sessions", "delete", session_of(repo, [])).code == 0
        assert agent("--batch", "-c", replies=[sh("echo two >> README.md")]).code == 0
    assert "mine.txt was written after the step had ended" in agent("undo").out
    assert_only_the_users_work_is_left(repo)


@pytest.mark.bwrap
@pytest.mark.parametrize("resumed", [False, True])
def test_in_a_sandbox_the_users_work_from_before_the_crash_and_deletions_stay_too(repo, agent, home, resumed):
    process = start(repo, "bwrap")
    repo.write({"mine.txt": "new\n"})
    kill(process, home)
    repo.write({"later.txt": "mine\n"})
    (repo.path / "unwanted.txt").unlink()
    if resumed:
        assert agent("--batch", "-c", "Next.", replies=[sh("echo two >> README.md")]).code == 0
        assert agent("undo").code == 0 and repo.read("README.md") == b"# Sample\none\n"
    assert agent("undo").code == 0 and not repo.has("unwanted.txt")
    assert_only_the_users_work_is_left(repo)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("sandbox", ["local", BWRAP])
def test_files_made_after_the_disk_filled_up_stay(repo, agent, sandbox):
    process = start(repo, sandbox)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
    repo.write({"go": ""})
    process.wait(60)
    repo.write({"mine.txt": "new\n", "later.txt": "mine\n"})
    assert agent("undo").code == 0
    assert_only_the_users_work_is_left(repo)
