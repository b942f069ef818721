import asyncio
import base64

import pytest

from agent_tui_sandboxes.network.dialer import Dialer, Refusal, proxy_for
from agent_tui_sandboxes.rules.hosts import canonical
from tests.support.gateways import PUBLIC, Decider, FakeInternet
from tests.support.policies import make_policy

PRIVATE = ["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "::"]
PRIVATE += [
    "224.0.0.1",
    "::1",
    "fe80::1%eth0",
    "fd00::1",
    "::ffff:10.1.2.3",
    "::10.1.2.3",
    "64:ff9b::a01:203",
]
PRIVATE += ["2002:a01:203::", "2130706433", "0x7f.1", "0177.0.0.1", "127.1", "１２７.0.0.1"]


async def agree(host, port):
    return True


def make_dialer(internet, decide=None, environment=(), **rules):
    policy = make_policy(**rules)
    return Dialer(policy, decide or Decider(policy), internet, dict(environment))


async def refusal(dialer, host, port=443):
    with pytest.raises(Refusal) as caught:
        await dialer.dial(host, port, tunnel=True)
    return f"{caught.value.status} {caught.value}"


@pytest.mark.parametrize("address", PRIVATE)
async def test_a_private_address_needs_a_rule_that_names_it(address):
    internet = FakeInternet(names={"a.example": [PUBLIC, address]})
    dialer = make_dialer(internet, agree, allow=["net(*)", "net(a.example)"])
    assert "is a private address" in await refusal(dialer, canonical(address))
    assert f"403 a.example leads to {canonical(address)}" in await refusal(dialer, "a.example")
    assert not internet.connected


async def test_a_named_range_lets_a_name_lead_into_it(site):
    internet = FakeInternet({("10.1.2.3", 443): site.server_port}, {"a.example": ["10.1.2.3"]})
    dialer = make_dialer(internet, allow=["net(a.example)", "net(10.0.0.0/8)"])
    (await dialer.dial("a.example", 443, tunnel=True))[0].close()
    assert (internet.resolved, internet.connected) == (["a.example"], [("10.1.2.3", 443)])


async def test_a_denied_address_is_not_reached_by_its_name():
    dialer = make_dialer(FakeInternet(), allow=["net(*)"], deny=[f"net({PUBLIC}/24)"])
    assert f"denied by the rule net({PUBLIC}/24)" in await refusal(dialer, "a.example")


async def test_a_refused_name_is_not_even_looked_up():
    internet = FakeInternet()
    assert "--allow 'net(data.example)'" in await refusal(make_dialer(internet), "data.example")
    assert not internet.resolved


async def test_requests_for_one_host_share_one_question():
    asked = []
    answered = asyncio.Event()

    async def decide(host, port):
        asked.append(host)
        await answered.wait()
        return False

    dialer = make_dialer(FakeInternet(), decide)
    first, *others = [asyncio.create_task(refusal(dialer, f"{name}.example")) for name in "aaab"]
    while len(asked) < 2:
        await asyncio.sleep(0)
    first.cancel()
    answered.set()
    assert len(await asyncio.gather(*others)) == 3 and asked == ["a.example", "b.example"]


async def test_an_address_that_never_answers_gives_way_to_the_next(site):
    class SilentIPv6(FakeInternet):
        async def connect(self, address, port, tls=False):
            return await (asyncio.Future() if ":" in address else super().connect(address, port))

    internet = SilentIPv6({(PUBLIC, 443): site.server_port}, {"a.example": ["2606:2800::1", PUBLIC]})
    (await make_dialer(internet, agree).dial("a.example", 443, tunnel=True))[0].close()
    assert internet.connected == [(PUBLIC, 443)]


async def test_a_host_that_cannot_be_reached_is_told_apart_from_a_refused_one():
    dialer = make_dialer(FakeInternet(names={"gone.example": []}), agree)
    assert await refusal(dialer, "gone.example") == "502 cannot reach gone.example:443: no such name"
    assert await refusal(dialer, "a.example") == "502 cannot reach a.example:443: refused"


@pytest.mark.parametrize("status", [200, 407])
async def test_a_tunnel_goes_through_the_users_proxy_with_its_credentials(status):
    heads = []

    async def proxy(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 %d So\r\n\r\nbanner" % status)
        writer.close()

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        internet = FakeInternet({("proxy.corp", 3128): server.sockets[0].getsockname()[1]}, {"a.example": []})
        dialer = make_dialer(internet, agree, {"HTTPS_PROXY": "http://me:p%40ss@proxy.corp:3128"})
        if status == 200:
            connection, _ = await dialer.dial("a.example", 443, tunnel=True)
            assert await connection.read() == b"banner"
            connection.close()
        else:
            assert (await refusal(dialer, "a.example")).endswith("the host's own proxy answered 407")
    assert heads[0].startswith(b"CONNECT a.example:443 ") and base64.b64encode(b"me:p@ss") in heads[0]


async def test_an_unusable_proxy_setting_is_named_but_not_shown():
    dialer = make_dialer(FakeInternet(), agree, {"ALL_PROXY": "socks5://me:secret@proxy.corp"})
    message = await refusal(dialer, "a.example")
    assert "ALL_PROXY" in message and "secret" not in message


@pytest.mark.parametrize(
    ("exceptions", "host", "direct"),
    [
        ("", "localhost", True),
        ("b.test,", "a.example", False),
        ("*", "a.example", True),
        ("b.test, .example", "a.example", True),
        ("example", "a.example", True),
        ("ample", "a.example", False),
        ("a.example:8443", "a.example", False),
        ("<local>,10.0.0.0/8", "10.1.2.3", True),
    ],
)
def test_no_proxy_is_honoured(exceptions, host, direct):
    environment = {"https_proxy": "proxy.corp:3128", "NO_PROXY": exceptions}
    assert (proxy_for(host, 443, environment, tunnel=True) is None) == direct
