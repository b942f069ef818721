"""The real program, with litellm, HTTP, a container and signals."""

import signal

import pytest

from agent_tui.testbed import Provider, call, say, sh
from tests.support.command_line import LOCAL, finish, start, wait_until

CHECK = "python3 -B -c 'import calc; print(\"sum\", calc.add(2, 3))'"


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.mark.docker
def test_a_bug_is_fixed_inside_docker_and_nothing_else_is_left_behind(repo, provider):
    # `yaml.py` would shadow a library if the current folder were on the import path.
    repo.commit(
        {
            "calc.py": "def add(a, b):\n    return a - b\n",
            "pydantic.py": "raise SystemExit(9)",
            "yaml.py": "1/0",
        }
    )
    fix = call("edit_file", path="calc.py", old_string="a - b", new_string="a + b")
    provider.script = [sh(CHECK), fix, sh(f"test -e /.dockerenv && {CHECK}"), say("Fixed.")]
    run = finish(
        start(repo, provider, "--batch", *provider.flags("anthropic"), "--output", "json", "Fix add.")
    )
    assert (run.code, run.result["answer"], run.result["changed_files"]) == (0, "Fixed.", ["calc.py"])
    before, _, after = provider.requests[-1].results
    assert "sum -1" in before
    assert "sum 5" in after
    assert provider.requests[0].size <= 12_000
    assert repo.git("status", "--porcelain", "--ignored") == " M calc.py\n"


def test_an_interrupt_ends_the_command_and_exits_130_with_a_result(repo, provider):
    provider.script = [sh("touch started; sleep 600")]
    process = start(repo, provider, "--batch", *provider.flags(), *LOCAL, "--output", "json", "Wait.")
    wait_until(lambda: repo.has("started"))
    process.send_signal(signal.SIGINT)
    run = finish(process)
    assert (run.code, run.result["status"], run.result["changed_files"]) == (130, "interrupted", ["started"])


def test_stop_halts_every_run(repo, provider, store, agent):
    runs = [start(repo, provider, "--batch", *provider.flags(), *LOCAL, "Wait.") for _ in range(2)]
    provider.script = [sh("sleep 600")] * 2
    wait_until(lambda: len(store.sessions()) == 2)
    assert agent("stop").out == "Stopped 2 runs.\n"
    assert [finish(process).code for process in runs] == [143, 143]
    assert agent("stop").out == "Nothing is running.\n"
