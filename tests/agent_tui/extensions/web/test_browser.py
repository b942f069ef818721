import asyncio
import os
import shutil
import sys
from pathlib import Path

import pytest

from agent_tui.extensions.web.browser import find_chromium
from agent_tui.models.scripted import call
from agent_tui_sandboxes.network.dialer import Dialer
from agent_tui_sandboxes.network.gateway import LoopbackProxy
from agent_tui_tools.base import ToolError
from tests.support.engines import run_turn
from tests.support.gateways import PUBLIC, Decider
from tests.support.policies import make_policy
from tests.support.web import denied, redirect, reply, results, serving

FORM = """<title>Birds</title><form action="/found"><input name="q" aria-label="Bird"></form>
<button onclick="this.outerHTML = '<h2>Port ' + (7340 + 1) + '</h2>'">Show</button>"""
# The button appears once every request has had its answer.
BUSY = """<body><script>
const socket = url => new Promise(end => { new WebSocket(url).onclose = end });
const get = url => fetch(url, {mode: "no-cors"});
Promise.allSettled([
  get("http://cdn.test/a"), get("/away"), get("http://inner.test/"), get("http://127.0.0.1:PORT/"),
  socket("ws://localhost:PORT/"), socket("ws://live.test/"), socket("ws://docs.test/socket"),
]).then(() => document.body.innerHTML = '<button>Done</button><a href="FILE">file</a>');
</script>"""


def browse(action, **arguments):
    return call("browse", action=action, **arguments)


async def run(repo, *calls, allow=("net(docs.test)",), **web):
    settings = {"allow": list(allow), "web": {"browser": True, **web}}
    return await run_turn(repo, calls, batch=True, on_ask="deny", **settings)


@pytest.fixture
def chromium():
    try:
        find_chromium(None)
    except ToolError:
        (pytest.fail if os.environ.get("REQUIRE_SANDBOXES") else pytest.skip)("Chromium is not installed")


async def test_a_page_is_driven_read_and_pictured(repo, site, chromium):
    site.pages = {"/": reply(FORM), "/found": reply("<h1>One ibis</h1>")}
    engine = await run(
        repo,
        browse("navigate", url="http://docs.test/"),
        browse("click", selector='role=button[name="Show"]'),
        browse("extract"),
        browse("type", selector="input", text="ibis", submit=True),
        browse("screenshot"),
        browse("click", selector="<<"),
    )
    arrived, _, extracted, typed, pictured, wrong = results(engine)
    assert [it.outcome for it in results(engine)] == ["ok"] * 5 + ["error"] and "<<" in wrong.text
    assert 'textbox "Bird"' in arrived.text and "## Port 7341" in extracted.text
    assert "/found?q=ibis" in typed.text and "One ibis" in typed.text
    assert Path(pictured.details["screenshot"]).read_bytes().startswith(b"\x89PNG")
    assert [it.media_type for it in pictured.attachments] == ["image/png"]
    assert all(it.details["untrusted"] for it in results(engine)) and not denied(engine)
    assert not any("Proxy-Authorization" in hit.headers for hit in site.hits)


async def test_every_request_of_a_page_is_under_the_rules(repo, site, internet, chromium):
    internet.names["inner.test"] = ["10.0.0.5"]
    repo.write({"private.txt": "quokka"})
    with serving() as local:
        port = local.server_port
        internet.routes["127.0.0.1", port] = port
        page = BUSY.replace("PORT", str(port)).replace("FILE", (repo.path / "private.txt").as_uri())
        download = reply("data", content_disposition="attachment; filename=a.txt")
        site.pages = {"/": reply(page), "/away": redirect("http://other.test/"), "/download": download}
        engine = await run(
            repo,
            browse("navigate", url="http://docs.test/"),
            browse("click", selector="text=file"),
            browse("navigate", url="http://docs.test/download"),
            browse("navigate", url="http://docs.test/", hosts=["cdn.test:80"]),
            allow=["net(docs.test)", "net(inner.test)"],
        )
    public = {"cdn.test:80", "other.test:80", "live.test:80"}
    assert set(denied(engine)[:-1]) == public | {"10.0.0.5:80", f"127.0.0.1:{port}", f"localhost:{port}"}
    assert not local.hits and {hit.host for hit in site.hits} == {"docs.test"}
    assert "/socket" in [hit.path for hit in site.hits]
    arrived, clicked, downloaded, wider = results(engine)
    assert "cdn.test:80" in arrived.text + clicked.text and "quokka" not in clicked.text
    assert [it.outcome for it in (clicked, downloaded, wider)] == ["ok", "error", "denied"]


async def test_what_is_missing_is_named(repo, monkeypatch):
    navigate = browse("navigate", url="http://docs.test/")
    calls = [browse("extract"), browse("navigate"), browse("navigate", url="about:blank"), navigate]
    engine = await run(repo, *calls, chromium="/no/such/chromium")
    for words, result in zip(
        ("Navigate first", "`url`", "http://", "web.chromium"), results(engine), strict=True
    ):
        assert words in result.text
    monkeypatch.delitem(sys.modules, "agent_tui.extensions.web.browser")
    monkeypatch.setitem(sys.modules, "playwright.async_api", None)
    assert "agent-tui[browser]" in results(await run(repo, navigate))[0].text


async def test_the_browsers_proxy_serves_no_one_without_its_password(site):
    policy = make_policy(allow=["net(docs.test)"])
    listener = LoopbackProxy(Dialer(policy, Decider(policy)))
    reader, writer = await asyncio.open_connection("127.0.0.1", (await listener.start()).rpartition(":")[2])
    writer.write(b"GET http://docs.test/ HTTP/1.1\r\nHost: docs.test\r\n\r\n")
    assert (await reader.read()).startswith(b"HTTP/1.1 407") and not site.hits
    writer.close()
    await listener.close()


@pytest.mark.skipif(not shutil.which("certutil"), reason="certutil is not installed")
@pytest.mark.parametrize(("is_named", "shown"), [(True, "One ibis"), (False, "set SSL_CERT_FILE")])
async def test_a_companys_authority_is_trusted_once_it_is_named(
    repo, site, internet, chromium, authority, monkeypatch, is_named, shown
):
    authority.secure(site)
    site.pages = {"/": reply("<h1>One ibis</h1>")}
    internet.routes[PUBLIC, 443] = site.server_port
    if is_named:
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(authority.pem))
    (result,) = results(await run(repo, browse("navigate", url="https://docs.test/")))
    assert shown in result.text and bool(site.hits) == is_named
