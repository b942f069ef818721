import gzip
import shutil
import ssl
import subprocess
import sys
import time

import pytest

from agent_tui.extensions.web import page_text
from agent_tui.extensions.web.page_text import readable
from agent_tui.models.scripted import call
from agent_tui_sandboxes.network.client import MAX_BYTES
from agent_tui_sessions.records import Answer
from agent_tui_tools.base import ToolError
from tests.support.engines import next_approval, opened, run_turn
from tests.support.gateways import PUBLIC
from tests.support.web import denied, fetch, redirect, reply, results

GUIDE = """<html><head><title>The guide</title><style>p {color: noise}</style><script>var noise</script>
<body><header>noise</header><nav><a href="/">noise</a></nav><h1>Ports</h1><p hidden>noise</p>
<p>Set <code>max_port</code>, see <a href="../more?a=1">more</a>.<img src="data:image/png;base64,noise"></p>
<pre>if a &lt; b:
    go()</pre><table><tr><th>Name</th></tr><tr><td>web</td></tr></table><footer>noise</footer>"""


async def run(repo, *calls, allow=("net(docs.test)",), **settings):
    return await run_turn(repo, calls, batch=True, on_ask="deny", allow=list(allow), **settings)


async def test_a_page_comes_as_marked_markdown_without_its_noise(repo, site):
    site.pages["/a/b/caf%C3%A9"] = reply(gzip.compress(GUIDE.encode()), content_encoding="gzip")
    [result] = results(await run(repo, fetch("/a/b/café#ports")))
    for piece in ("The guide", "# Ports", "`max_port`", "[more](http://docs.test/a/more?a=1)", "| web |"):
        assert piece in result.text
    assert "```\nif a < b:\n    go()\n```" in result.text and "noise" not in result.text
    assert result.outcome == "ok" and result.details["untrusted"] and "<untrusted-" in result.text


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        ("<p>日本語".encode("shift_jis"), "text/html; charset=Shift_JIS", "日本語"),
        ('<meta charset="koi8-r"><p>Привет'.encode("koi8-r"), "text/html", "Привет"),
        ("“café”".encode("cp1252"), "text/plain; charset=iso-8859-1", "“café”"),
        ("café".encode("utf-16"), "text/plain; charset=utf-8", "café"),
        ("café".encode(), "text/plain; charset=unheard-of", "café"),
        (b'{"a":  "<b>_x_</b>"}', "application/json", '{"a":  "<b>_x_</b>"}'),
        (b"<!DOCTYPE html><p>menu</p><main><b>bold</b></main>", "", "**bold**"),
        (b"<div>" * 1500 + b"deep", "text/html", "deep"),
    ],
    ids=range(8),
)
def test_content_is_read_by_its_type_and_charset(body, kind, text):
    assert readable(body, kind, "http://docs.test/") == text


def test_a_page_that_takes_too_long_to_format_comes_as_plain_text(monkeypatch):
    page = b"<ol><li>one</li><li>two</li></ol>"
    assert readable(page, "text/html", "") == "1. one\n2. two"
    monkeypatch.setattr(page_text, "MAX_FORMATTING_SECONDS", 0)
    assert readable(page, "text/html", "") == "one\ntwo"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "markdownify", None)
    with pytest.raises(ToolError, match=r"agent-tui\[web\]"):
        readable(b"<p>Hello", "text/html", "http://docs.test/")


async def test_a_long_text_comes_in_pages_of_one_download(repo, site):
    lines = [f"line {number}" for number in range(3000)]
    site.pages["/"] = reply("\n".join(lines), kind="text/plain")
    first, second, third = results(await run(repo, fetch(), fetch(page=2), fetch(page=3)))
    assert [line for line in f"{first.text}\n{second.text}".split("\n") if line.startswith("line")] == lines
    assert "page=2" in first.text and "the last is 2" in third.text and len(site.hits) == 1


async def test_every_redirect_and_address_is_judged(repo, site, internet):
    internet.names |= {"inner.test": ["10.0.0.5"]}
    targets = ["http://other.test/", "http://inner.test/", "http://10.0.0.6/", "ftp://docs.test/", "/end"]
    site.pages = {f"/{number}": redirect(target) for number, target in enumerate(targets)}
    site.pages["/end"] = reply("Arrived.")
    calls = [fetch(host="unknown.test"), *(fetch(f"/{number}") for number in range(5))]
    engine = await run(repo, *calls, allow=["net(docs.test)", "net(inner.test)"])
    assert [it.outcome for it in results(engine)] == ["denied", *["error"] * 4, "ok"]
    assert denied(engine) == ["web_fetch http://unknown.test/", "other.test:80", "10.0.0.5:80", "10.0.0.6:80"]
    assert "--allow 'net(other.test)'" in results(engine)[1].text
    assert set(internet.connected) == {(PUBLIC, 80)} and {hit.host for hit in site.hits} == {"docs.test"}
    assert "other.test" not in internet.resolved


async def test_a_person_is_asked_once_for_each_host(repo, site):
    site.pages = {"/": redirect("/a"), "/a": redirect("http://other.test/b"), "/b": reply("Arrived.")}
    async with opened(repo, [fetch()]) as engine:
        engine.send("Go.")
        for title in ("http://docs.test/", "other.test:80"):
            request = await next_approval(engine)
            assert request.title == title
            engine.decide(request.seq, Answer(approved=True))
        await engine.wait()
    assert "URL: http://other.test/b\n\nArrived." in results(engine)[0].text


async def test_limits_and_faults_are_named(repo, site):
    cases = {
        "redirects more than 10": redirect("/0"),
        "larger than the limit": reply(b"x", content_length=MAX_BYTES + 1),
        "limit of 5 MB": reply(lambda: [b"x" * MAX_BYTES, b"x"]),
        "5 MB": reply(gzip.compress(b"x" * (MAX_BYTES + 1)), content_encoding="gzip"),
        "incomplete": reply(b"half", content_length=8),
        "damaged": reply(gzip.compress(b"text")[:-9], content_encoding="gzip"),
        "not text (image/png": reply(b"\x89PNG", kind="image/png"),
        "status 404": reply("Gone.", 404),
    }
    site.pages = {f"/{number}": page for number, page in enumerate(cases.values())}
    engine = await run(repo, *map(fetch, site.pages))
    for words, result in zip(cases, results(engine), strict=True):
        assert result.outcome == "error" and words in result.text


async def test_a_server_that_never_finishes_is_given_up(repo, site, monkeypatch):
    def trickle():
        while True:
            yield b"x"
            time.sleep(0.01)

    monkeypatch.setattr("agent_tui.extensions.web.fetch.MAX_SECONDS", 0.1)
    site.pages["/"] = reply(trickle)
    assert "longer than the limit" in results(await run(repo, fetch()))[0].text


async def test_only_plain_web_addresses_are_taken(repo, internet):
    urls = [
        (repo.path / "README.md").as_uri(),
        "http://me:pw@docs.test/",
        "http://docs.test:99999/",
        "http://",
    ]
    engine = await run(repo, *(call("web_fetch", url=url) for url in urls), allow=["net(*)"])
    assert all("cannot be used" in result.text for result in results(engine)) and not internet.connected


async def test_the_users_proxy_is_used(repo, site, internet, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://me:pw@proxy.test:3128")
    internet.routes = {("proxy.test", 3128): site.server_port}
    site.pages["http://docs.test/"] = reply("Through.")
    assert "Through." in results(await run(repo, fetch()))[0].text
    assert site.hits[0].headers["Proxy-Authorization"] == "Basic bWU6cHc="


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
async def test_https_checks_the_certificate(repo, site, internet, tmp_path, monkeypatch):
    pem, key = tmp_path / "site.pem", tmp_path / "site.key"
    words = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=docs.test -addext subjectAltName=DNS:docs.test"
    )
    subprocess.run([*words.split(), "-keyout", key, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    site.socket = tls.wrap_socket(site.socket, server_side=True)
    site.pages["/"] = reply("Safe.")
    internet.routes[PUBLIC, 443] = site.server_port
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    calls = [call("web_fetch", url=f"https://{host}/") for host in ("docs.test", "other.test")]
    right, wrong = results(await run(repo, *calls, allow=["web_fetch"]))
    assert "Safe." in right.text and "is not trusted" in wrong.text
    assert [hit.host for hit in site.hits] == ["docs.test"]
