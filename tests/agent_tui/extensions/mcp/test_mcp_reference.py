"""Against `@modelcontextprotocol/server-everything`."""

import os
import shutil
import socket
import subprocess

import pytest

from agent_tui.models.scripted import call
from tests.support.command_line import wait_until
from tests.support.engines import run_turn
from tests.support.interface import interface
from tests.support.mcp_servers import results
from tests.support.screens import command

# The server has no option for the address that it listens on.
ON_LOOPBACK = """
const { Server } = require("net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done); };
"""


@pytest.fixture
def program():
    found = shutil.which("mcp-server-everything")
    if not found:
        give_up = pytest.fail if os.environ.get("REQUIRE_SANDBOXES") == "1" else pytest.skip
        give_up("needs `npm install -g @modelcontextprotocol/server-everything`")
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["stdio", "http"])
def entry(request, program, tmp_path):
    if request.param == "stdio":
        yield {"command": program}
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    words = ["node", "-r", tmp_path / "loopback.cjs", program, "streamableHttp"]
    with subprocess.Popen(words, env=os.environ | {"PORT": str(port)}) as process:
        try:
            wait_until(lambda: listens(port))
            yield {"url": f"http://127.0.0.1:{port}/mcp"}
        finally:
            process.kill()


async def test_tools_and_resources(repo, entry):
    replies = [
        call("mcp__ref__get-sum", a=40, b=2),
        call("mcp__ref__get-tiny-image"),
        call("mcp__ref__list_resources"),
        call("mcp__ref__read_resource", uri="demo://resource/dynamic/text/7"),
        call("mcp__ref__read_resource", uri="demo://nothing"),
    ]
    engine = await run_turn(repo, replies, mcp_servers={"ref": entry}, allow=["mcp__ref__*"])
    total, image, listing, read, missing = results(engine)
    assert "42" in total.text and image.attachments[0].media_type == "image/png"
    assert "demo://resource/dynamic/text/" in listing.text and "Resource 7" in read.text
    assert missing.outcome == "error"


async def test_the_slash_command_lists_restarts_and_drafts_a_prompt(repo, program):
    async with interface(repo, size=(140, 80), mcp_servers={"ref": {"command": program}}) as user:
        await command(user, "/mcp ref", "mcp__ref__echo", "args-prompt city= [state=]")
        await command(user, "/mcp nope", "There are: ref")
        await command(user, "/mcp", "More: /mcp SERVER")
        await command(user, "/mcp restart ref")
        await command(user, '/mcp prompt ref args-prompt city="San Remo"')
        await user.until(lambda: "weather in San Remo" in user.draft)
