"""How a sandbox starts the network relay, and keeps it going."""

import asyncio

import pytest

from agent_tui_sandboxes.network.gateway import Gateway
from agent_tui_sandboxes.rules.policy import Policy
from tests.support.sandboxes import BWRAP, DOCKER, DOCKER_IN_A_VM, until


@pytest.fixture
async def address():
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\nfrom the host")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.fixture
async def gateway(repo, address):
    async def allow(_host, _port):
        return True

    gateway = Gateway(
        Policy(repo.workspace, allow=[f"net({address})"], ask=[], deny=[], isolated=True), allow
    )
    yield gateway
    await gateway.close()


@pytest.mark.parametrize("kind", [BWRAP, DOCKER, DOCKER_IN_A_VM])
async def test_the_relay_leads_out_and_comes_back_when_a_command_ends_it(boxes, gateway, address, kind):
    # The small image has no interpreter of its own.
    box = await boxes.open(kind, network=gateway, mounts=["/usr"])
    fetch = f"no_proxy= NO_PROXY= curl -sS http://{address}/"
    assert await box.says(fetch) == "from the host"

    await box.says("pkill python; while pgrep python; do sleep 0.01; done")
    await until(lambda: not gateway._relays)
    assert await box.says(fetch) == "from the host"
    assert not box.notices


@pytest.mark.parametrize("kind", [BWRAP, DOCKER])
async def test_without_a_relay_commands_reach_each_other_but_not_the_host(boxes, address, kind):
    box = await boxes.open(kind)
    await box.spawn("python3 -m http.server 8123")
    fetch = "until curl -s http://localhost:8123/README.md; do sleep 0.05; done"
    assert await box.says(fetch) == "# Sample"
    assert await box.refuses(f"curl -sS http://{address}/")


@pytest.mark.docker
async def test_an_image_that_cannot_run_the_relay_still_runs_commands(boxes, gateway):
    box = await boxes.open("docker-vm", network=gateway)
    assert [await box.says("echo one"), await box.says("echo two")] == ["one", "two"]
    assert len(box.notices) == 1 and "no network" in box.notices[0]
