"""What every adapter promises."""

import asyncio
import os
import random
import sys
from pathlib import Path

import pytest

from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.protocol import Command
from tests.support.sandboxes import BWRAP, DOCKER, DOCKER_IN_A_VM, is_running, unique_nap, until

FIND_RUNNER = "runner=$(ps -o ppid= -p $PPID) || read -r _ _ _ runner _ </proc/$PPID/stat"
ADAPTERS = ["local", BWRAP, DOCKER]
every_adapter = pytest.mark.parametrize("kind", [*ADAPTERS, DOCKER_IN_A_VM])


@every_adapter
async def test_a_command_reports_its_output_status_and_folder(boxes, repo, kind):
    repo.write({"a b/keep": ""})
    box = await boxes.open(kind)

    ran = await box.run("echo out; echo error >&2; cd 'a b'; exit 3")
    assert (ran.code, ran.text, ran.cwd) == (3, "out\nerror\n", repo.path / "a b")
    assert (await box.run("trap 'echo bye' EXIT; cd 'a b'")).cwd == repo.path / "a b"
    assert (await box.run("exec >/dev/null 9>&1; cd 'a b'")).cwd == repo.path / "a b"
    assert (await box.run("cd ..", cwd=repo.path / "a b")).cwd == repo.path
    assert (await box.run("mkdir gone; cd gone; rmdir ../gone", cwd=repo.path / "a b")).cwd == repo.path
    fallen = await box.run("pwd", cwd=repo.path / "gone")
    assert fallen.text.splitlines() == [
        f"[{repo.path}/gone is gone, so this runs in {repo.path}]",
        str(repo.path),
    ]

    assert await box.says("cat; test -t 0 || test -t 1 || echo no terminal") == "no terminal"
    assert await box.says('export LEFT=1; echo "$GIVEN"', variables={"GIVEN": "it's $x\né"}) == "it's $x\né"
    assert await box.says('echo "[$LEFT$GIVEN]"') == "[]"
    assert (await box.run("no-such-program")).code == 127
    assert "no-such-program" in box.sandbox.missing_program_hint("no-such-program")
    assert box.sandbox.isolated == (kind != "local")
    assert ("unsandboxed" in box.sandbox.describe()) == (kind == "local")


@every_adapter
async def test_no_command_or_output_upsets_the_next_command(boxes, repo, kind):
    noise = random.Random(1).randbytes(700_000) + b"\x1e"
    repo.write({"noise": noise})
    box = await boxes.open(kind)

    assert (await box.run("cat noise")).output == noise
    assert await box.refuses("echo 'unclosed")
    assert (await box.run("kill 0")).code == 143
    assert (await box.run("kill -9 $$")).code == 137
    assert (await box.run("kill -9 $PPID")).code == 137
    assert (await box.run("set -eux; false; echo never")).code == 1
    assert (await box.run('printf "\\036%sx0\\000" "$_at_tag"; exit 4')).code == 4
    assert await box.says(f"cat <<'END'\n{'x' * 100_000}\nEND") == "x" * 100_000
    for text, problem in (("a\0b", "NUL"), ("x" * 200_000, "limit is 120,000"), ("\ud800", "Unicode")):
        with pytest.raises(SandboxError, match=problem):
            await box.run(text)
    assert await box.says("echo fine") == "fine"
    assert not [notice for notice in box.notices if "died" in notice]


@every_adapter
async def test_commands_stream_run_side_by_side_and_can_be_killed(boxes, repo, kind):
    box = await boxes.open(kind)
    child, stubborn, left = unique_nap(), unique_nap(), unique_nap()

    job, output = await box.spawn(f"{child} & (trap '' TERM; {stubborn}) & printf early; wait")
    await until(lambda: output == b"early" and is_running(child) and is_running(stubborn))
    assert await asyncio.gather(*(box.says(f"echo {number}") for number in range(5))) == list("01234")
    await job.kill()
    assert (await job.wait()).code == 143
    assert not is_running(child) and not is_running(stubborn)

    # The child holds the pipe, and prints more than it can take after its shell has exited.
    late = f"until [ -e go ]; do sleep 0.02; done; head -c 3000000 /dev/zero && {left}"
    parent, output = await box.spawn(f"({late}) & echo done")
    assert (await parent.wait()).code == 0
    repo.write({"go": ""})
    await until(lambda: is_running(left))
    assert output == b"done\n"
    await parent.kill()
    assert not is_running(left)


@every_adapter
async def test_huge_output_arrives_in_small_pieces_and_a_failing_reader_ends_the_command(boxes, repo, kind):
    box = await boxes.open(kind)
    sizes = []
    flood = Command("head -c 50000000 /dev/zero", repo.path)
    await (await box.sandbox.spawn(flood, lambda data: sizes.append(len(data)))).wait()
    assert sum(sizes) == 50_000_000 and max(sizes) < 1_000_000

    def disk_is_full(_):
        raise OSError("No space left")

    endless = await box.sandbox.spawn(Command("cat /dev/zero", repo.path), disk_is_full)
    with pytest.raises(OSError, match="No space left"):
        await endless.wait()


@every_adapter
async def test_a_dead_sandbox_is_replaced_and_closing_ends_everything(boxes, kind):
    box = await boxes.open(kind)
    nap = unique_nap()
    job, _ = await box.spawn(nap)
    await until(lambda: is_running(nap))

    await box.run(f"{FIND_RUNNER}; kill -9 $runner; sleep 60")
    assert (await job.wait()).code in (137, 143)
    await until(lambda: box.notices and not is_running(nap))
    assert len(box.notices) == 1 and "replaced" in box.notices[0]

    job, _ = await box.spawn(nap)
    await until(lambda: is_running(nap))
    await box.sandbox.close()
    assert (await job.wait()).code in (137, 143)
    await until(lambda: not is_running(nap))
    assert len(box.notices) == 1
    with pytest.raises(SandboxError, match="closed"):
        await box.run("true")


@pytest.mark.parametrize("kind", ADAPTERS)
async def test_commands_get_bash_and_signals_but_no_provider_key_and_leak_no_descriptor(
    boxes, monkeypatch, kind
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    monkeypatch.setenv("GH_TOKEN", "for-the-host")
    box = await boxes.open(kind)
    assert await box.says("[[ -n $BASH_VERSION ]] && cat <(echo bash) >/dev/stderr") == "bash"
    assert (await box.run("sh -c 'kill -INT $$; echo ignored'")).code == 130
    seen = await box.says("env" if kind == "local" else "env; cat /proc/*/environ; true")
    assert "sk-private" not in seen
    assert ("for-the-host" in seen) == (kind == "local")

    before = len(os.listdir("/dev/fd"))
    for _ in range(20):
        await box.run("true")
    await until(lambda: len(os.listdir("/dev/fd")) <= before)


@pytest.mark.parametrize("kind", [BWRAP, DOCKER])
async def test_a_kill_that_gets_no_answer_ends_the_whole_sandbox(boxes, repo, monkeypatch, kind):
    monkeypatch.setattr("agent_tui_sandboxes.shell.runner.process._STUCK_SECONDS", 0.1)
    monkeypatch.setattr("agent_tui_sandboxes.shell.runner.connection._STOP_SECONDS", 0.1)
    box = await boxes.open(kind)
    nap = unique_nap()
    job, _ = await box.spawn(f"{FIND_RUNNER}; kill -STOP $runner; {nap}")
    await until(lambda: is_running(nap))
    await job.kill()
    await until(lambda: not is_running(nap))
    assert await box.says("echo again") == "again"
    assert len(box.notices) == 1


AGENT = """
import asyncio, sys
from pathlib import Path
from agent_tui_sandboxes.backends.factory import open_sandbox
from agent_tui_sandboxes.protocol import Command, SandboxSpec
from agent_tui_sandboxes.workspace import Workspace

async def main(kind, root, state, text):
    sandbox = await open_sandbox(kind, SandboxSpec(Workspace.around(Path(root)), Path(state)))
    await (await sandbox.spawn(Command(text, Path(root)), print)).wait()

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("kind", ADAPTERS)
async def test_nothing_outlives_a_killed_agent(boxes, request, repo, kind):
    naps = [unique_nap() for _ in range(2 if kind == "local" else 3)]
    starts = ("{} &", "(trap '' TERM HUP; {} &);", "setsid {} &")
    text = " ".join(start.format(nap) for start, nap in zip(starts, naps, strict=False)) + " wait"
    arguments = ("-c", AGENT, kind, repo.path, boxes.state_folder, text)
    agent = await asyncio.create_subprocess_exec(sys.executable, *arguments)
    try:
        await until(lambda: all(map(is_running, naps)))
    finally:
        agent.kill()
        await agent.wait()

    await until(lambda: not any(map(is_running, naps)))
    if kind == "docker":
        api = request.getfixturevalue("docker_api")
        await until(lambda: not api.containers(all=True, filters={"volume": str(repo.path)}))
    if kind != "local":
        [left] = Path(boxes.state_folder, "running").iterdir()
        await (await boxes.open(kind)).sandbox.start()
        assert not left.exists()
