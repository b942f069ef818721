import asyncio
import random
import shutil
import socket
import sys
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest

from agent_tui_sandboxes.errors import SandboxError, SandboxUnavailable
from agent_tui_sandboxes.network.relay.relay import ACK, CHUNK, DATA, HEADER, OPEN, READY, WINDOW
from tests.support.gateways import PUBLIC, FakeInternet, free_port, make_gateway, relayed

ALLOW = ["net(a.example)"]


@pytest.fixture(params=["python3", "perl"])
def interpreter(request, tmp_path):
    """A folder for PATH that holds only this interpreter."""
    program = sys.executable if request.param == "python3" else shutil.which("perl")
    if not program:
        pytest.skip("perl is not installed")
    (tmp_path / request.param).symlink_to(program)
    return tmp_path


@pytest.fixture
async def gateway(site):
    gateway = make_gateway(FakeInternet({(PUBLIC, 80): site.server_port}), allow=ALLOW)
    async with relayed(gateway):
        yield gateway


@asynccontextmanager
async def serving(handle):
    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


async def echo(reader, writer):
    while data := await reader.read(CHUNK):
        writer.write(data)
        await writer.drain()
    writer.close()


def proxy_port(gateway):
    return urlsplit(gateway.variables["http_proxy"]).port


async def exchange(port, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(data)
    writer.write_eof()
    answer = await reader.read()
    writer.close()
    return answer


async def test_many_tunnels_carry_their_own_bytes_both_ways(interpreter):
    payloads = [random.Random(seed).randbytes(3_000_000 if seed < 2 else seed) for seed in range(40)]
    async with serving(echo) as port:
        gateway = make_gateway(FakeInternet({(PUBLIC, 443): port}), allow=ALLOW)
        async with relayed(gateway, interpreter):
            head = b"CONNECT a.example:443 HTTP/1.0\r\n\r\n"
            answers = await asyncio.gather(*(exchange(proxy_port(gateway), head + data) for data in payloads))
    assert [answer.partition(b"\r\n\r\n")[2] for answer in answers] == payloads


async def test_a_command_that_stops_reading_holds_back_its_own_download_only(interpreter, site):
    stalled = asyncio.Future()

    async def flood(reader, writer):
        try:
            for _ in range(200):
                writer.write(bytes(1_000_000))
                await asyncio.wait_for(writer.drain(), 0.3)
            stalled.set_result(False)
        except TimeoutError:
            stalled.set_result(True)
        writer.transport.abort()

    async with serving(flood) as port:
        internet = FakeInternet({(PUBLIC, 443): port, (PUBLIC, 80): site.server_port})
        gateway = make_gateway(internet, allow=ALLOW)
        async with relayed(gateway, interpreter):
            with socket.create_connection(("127.0.0.1", proxy_port(gateway))) as idle:
                idle.sendall(b"CONNECT a.example:443 HTTP/1.0\r\n\r\n")
                assert await stalled
                assert b"hello" in await exchange(
                    proxy_port(gateway), b"GET http://a.example HTTP/1.0\r\n\r\n"
                )


async def test_a_rule_opens_a_port_of_the_host_as_plain_tcp(interpreter):
    inside = free_port()
    async with serving(echo) as port:
        gateway = make_gateway(
            FakeInternet({("127.0.0.1", inside): port}), allow=[f"net(localhost:{inside})"]
        )
        async with relayed(gateway, interpreter):
            assert await exchange(inside, b"SELECT 1") == b"SELECT 1"
            with pytest.raises(SandboxError, match="leads out of the sandbox"):
                await gateway.publish(inside)


async def test_a_published_port_takes_another_number_if_its_own_is_in_use(interpreter):
    gateway = make_gateway(FakeInternet())
    async with serving(echo) as port, relayed(gateway, interpreter):
        outside = await gateway.publish(port)
        assert outside != port and await gateway.publish(port) == outside
        assert await exchange(outside, b"ping") == b"ping"


async def test_a_port_given_by_flag_must_be_free(site):
    with pytest.raises(SandboxUnavailable, match=f"Port {site.server_port} is in use"):
        await make_gateway(FakeInternet(), publish=[site.server_port]).start()


async def test_a_port_that_the_relay_cannot_open_is_named(interpreter, site):
    gateway = make_gateway(FakeInternet(), allow=[f"net(localhost:{site.server_port})"])
    with pytest.raises(SandboxError, match=f"Port {site.server_port} cannot be opened"):
        async with relayed(gateway, interpreter):
            pass


async def test_an_image_without_an_interpreter_is_explained(tmp_path):
    with pytest.raises(SandboxError, match="needs python3 or perl"):
        async with relayed(make_gateway(FakeInternet()), tmp_path):
            pass


async def test_a_second_request_cannot_ride_on_the_first(gateway, site):
    first = b"POST http://a.example/ HTTP/1.1\r\nHost: b.example\r\nContent-Length: 2\r\n\r\nhi"
    second = b"GET http://b.example/ HTTP/1.1\r\nHost: b.example\r\n\r\n"
    answer = await exchange(proxy_port(gateway), first + second)
    assert answer.endswith(b"Connection: close\r\n\r\nhello")
    assert [(path, headers["Host"], body) for path, headers, body in site.hits] == [("/", "a.example", b"hi")]


async def test_a_refusal_arrives_although_the_body_was_not_read(gateway, site):
    head = b"POST http://a.example@b.example/ HTTP/1.1\r\nHost: a.example\r\nContent-Length: 3000000\r\n\r\n"
    answer = await exchange(proxy_port(gateway), head + bytes(3_000_000))
    assert answer.startswith(b"HTTP/1.1 403 ") and answer.endswith(b"--allow 'net(b.example)'\n")
    assert not site.hits


@pytest.mark.parametrize(
    "line",
    [
        *(
            b"\x16\x03\x01 hello",
            b"GET / HTTP/1.0",
            b"GET ftp://a.example/ HTTP/1.0",
            b"CONNECT a.example HTTP/1.0",
        ),
        *(b"CONNECT a.example:0 HTTP/1.0", b"GET http://a.example:x/ HTTP/1.0", b"GET http://a\\b/ HTTP/1.0"),
        pytest.param(b"GET " + b"a" * 200_000, id="endless"),
    ],
)
async def test_a_malformed_request_is_refused(gateway, line):
    assert (await exchange(proxy_port(gateway), line + b"\r\n\r\n")).startswith(b"HTTP/1.1 400 ")


async def test_a_server_that_hangs_up_is_reported():
    async with serving(lambda reader, writer: writer.close()) as port:
        gateway = make_gateway(FakeInternet({(PUBLIC, 80): port}), allow=ALLOW)
        async with relayed(gateway):
            answer = await exchange(proxy_port(gateway), b"GET http://a.example/ HTTP/1.0\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 502 ")


async def test_plain_http_goes_through_the_users_proxy(site, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://me:pass@proxy.corp:3128")
    gateway = make_gateway(FakeInternet({("proxy.corp", 3128): site.server_port}), allow=ALLOW)
    async with relayed(gateway):
        await exchange(
            proxy_port(gateway), b"GET http://a.example/x?y HTTP/1.0\r\nProxy-Authorization: no\r\n\r\n"
        )
    [(path, headers, _)] = site.hits
    assert (path, headers.get_all("Proxy-Authorization")) == ("http://a.example/x?y", ["Basic bWU6cGFzcw=="])
    assert "pass" not in str(gateway.variables)


def frame(kind, number, payload=b""):
    return HEADER.pack(kind, number, len(payload)) + payload


@pytest.mark.parametrize(
    "frames",
    [
        pytest.param(HEADER.pack(DATA, 1, 2**31), id="huge frame"),
        pytest.param(frame(99, 1), id="unknown kind"),
        pytest.param(frame(OPEN, 1) * 2, id="same stream twice"),
        pytest.param(frame(OPEN, 1) + frame(DATA, 1, b"x") * (WINDOW + 1), id="beyond the window"),
        pytest.param(frame(OPEN, 1) + frame(ACK, 1), id="credit for nothing"),
        pytest.param(b"".join(frame(OPEN, number) for number in range(1, 5000, 2)), id="endless streams"),
    ],
)
async def test_a_relay_that_misbehaves_is_cut_off(frames, caplog):
    reader = asyncio.StreamReader()
    reader.feed_data(frame(READY, 0) + frames)
    gateway = make_gateway(FakeInternet())
    await gateway.attach(reader, lambda data: None)
    async with asyncio.timeout(20):
        while "cut off" not in caplog.text:
            await asyncio.sleep(0.01)
    await gateway.close()


async def test_a_relay_cannot_ask_for_a_port_that_no_rule_opens():
    reader = asyncio.StreamReader()
    reader.feed_data(frame(READY, 0) + frame(OPEN, 1, (5432).to_bytes(2)))
    internet = FakeInternet()
    gateway = make_gateway(internet, allow=["net(*)"])
    answered = asyncio.Event()
    await gateway.attach(reader, lambda data: answered.set())
    await answered.wait()
    await gateway.close()
    assert not internet.connected
