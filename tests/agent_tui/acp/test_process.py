import asyncio
import json
import os
import subprocess
import sys

from acp import PROTOCOL_VERSION, spawn_agent_process

from agent_tui.testbed import Provider, sh
from tests.support.editor import Editor
from tests.support.engines import until

COMMAND = (sys.executable, "-m", "agent_tui", "acp")


async def test_the_real_program_works_until_stop_and_keeps_the_open_request(repo, store):
    editor = Editor(["once"])
    with Provider() as provider:
        provider.script = [sh("echo noise; cat; touch ran"), sh("touch never")]
        flags = (*provider.flags(), "--sandbox", "local")
        environment = os.environ | provider.environment()
        async with spawn_agent_process(editor, *COMMAND, *flags, env=environment) as (editor.agent, process):
            hello = await editor.agent.initialize(protocol_version=PROTOCOL_VERSION)
            assert hello.agent_capabilities.load_session
            await editor.start(repo.path)
            turn = asyncio.create_task(editor.prompt("Go."))
            await until(lambda: len(editor.requests) == 2, seconds=150)
            stopped = await asyncio.to_thread(subprocess.check_output, [*COMMAND[:-1], "stop"], text=True)
            assert (stopped, await process.wait()) == ("Stopped 1 run.\n", 143)
            assert await process.stderr.read() == b""
            await asyncio.gather(turn, return_exceptions=True)
    assert repo.has("ran") and not repo.has("never")
    assert store.find(editor.session).status == "paused"


def test_stray_output_stays_off_the_protocol_and_the_end_of_input_ends_it():
    noisy = "import atexit; atexit.register(print, 'stray'); from agent_tui.__main__ import main; main()"
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", noisy, "acp"], text=True, **pipes) as process:
        print("not JSON", json.dumps(request), sep="\n", file=process.stdin, flush=True)
        refusal, hello = (json.loads(process.stdout.readline()) for _ in range(2))
        assert process.communicate() == ("", "stray\n")
    assert (refusal["error"]["code"], hello["result"]["protocolVersion"]) == (-32700, 1)
    assert process.returncode == 0


def test_a_missing_extra_is_named(agent, monkeypatch):
    monkeypatch.setitem(sys.modules, "acp", None)
    run = agent("acp")
    assert (run.code, run.out) == (2, "")
    assert "agent-tui[acp]" in run.err


def test_trust_is_not_given_to_every_folder_at_once(agent):
    run = agent("acp", "--trust")
    assert run.code == 2 and "every repository" in run.err
