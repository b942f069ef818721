import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager

from mcp import Client

from agent_tui.cli.mcp_server import Service
from agent_tui.models.scripted import call, say
from tests.support.engines import make_launcher, run_turn, until

WRITE = call("write_file", path="a.txt", content="a\n")


@asynccontextmanager
async def serving(launcher):
    service = Service(launcher)
    try:
        async with Client(service.server) as client:
            yield client
    finally:
        await service.close()


async def test_a_task_reports_progress_and_can_be_continued(repo):
    launcher = make_launcher(repo, [WRITE, say("Written."), say("It was a.txt.")], batch=True, mode="auto")
    heard = []

    async def hear(progress, total, message):
        heard.append(message)

    async with serving(launcher) as client:
        first = (await client.call_tool("run_task", {"prompt": "Write."}, None, hear)).structured_content
        second = await client.call_tool("run_task", {"prompt": "Which?", "session": first["session"]})
    assert (first["answer"], first["changed_files"], heard) == ("Written.", ["a.txt"], ["write_file a.txt"])
    assert second.structured_content["session"] == first["session"]
    assert any(it.text == "Written." for it in launcher.model.requests[-1].messages)


async def test_the_caller_cannot_loosen_the_operators_settings(repo):
    users_own = await run_turn(repo)
    async with serving(make_launcher(repo, batch=True, mode="auto")) as client:
        loose = (await client.call_tool("run_task", {"prompt": "Hello."})).structured_content["session"]
    async with serving(make_launcher(repo, [WRITE], batch=True)) as client:
        assert (await client.call_tool("run_task", {"prompt": "Write.", "session": users_own.id})).is_error
        assert (await client.call_tool("run_task", {"prompt": " "})).is_error
        result = await client.call_tool("run_task", {"prompt": "Write.", "session": loose, "mode": "auto"})
    assert result.structured_content["status"] == "paused" and not repo.has("a.txt")
    assert "write_file a.txt" in result.structured_content["waiting"]


async def test_a_cancelled_call_stops_its_work(repo):
    replies = [call("shell", command="touch begun; sleep 600"), say("Next.")]
    async with serving(make_launcher(repo, replies, batch=True, mode="auto")) as client:
        calling = asyncio.create_task(client.call_tool("run_task", {"prompt": "Sleep."}))
        await until(lambda: repo.has("begun"))
        calling.cancel()
        result = await client.call_tool("run_task", {"prompt": "Go on."}, 60)
    assert result.structured_content["answer"] == "Next."


async def test_closing_interrupts_the_task_under_way(repo):
    replies = [call("shell", command="touch begun; sleep 600")]
    service = Service(make_launcher(repo, replies, batch=True, mode="auto"))
    async with Client(service.server) as client:
        calling = asyncio.create_task(client.call_tool("run_task", {"prompt": "Sleep."}))
        await until(lambda: repo.has("begun"))
        await service.close()
        assert (await calling).structured_content["status"] == "interrupted"


def test_the_real_command_writes_only_mcp_and_ends_on_a_signal(repo):
    words = [sys.executable, "-m", "agent_tui", "mcp", "serve", "--sandbox", "local"]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, cwd=repo.path, text=True, **pipes) as process:
        print(json.dumps(request), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["result"]["serverInfo"]["name"] == "agent-tui"
        process.terminate()
        assert process.wait(60) == 143
        assert process.stdout.read() == ""
