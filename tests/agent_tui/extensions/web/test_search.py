import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from agent_tui.config.settings import Web
from agent_tui.errors import UsageError
from agent_tui.extensions.web import search as web_search
from agent_tui.models.scripted import call, say
from tests.support.engines import make_launcher, opened, run_turn
from tests.support.web import denied, redirect, reply, results

KEY = "k3y-0f-the-pr0vider-7341"
QUERY = "ports & cafés"
LINKED = [{"title": "Ports", "link": "http://docs.test/ports", "snippet": "It is 7341."}]
BRAVE = [{"title": "Ports", "url": "http://docs.test/ports", "description": "It is 7341."}]
SEARXNG = [{"title": "Ports", "url": "http://docs.test/ports", "content": "It is 7341."}]


def answer(value, status=200, **headers):
    return reply(json.dumps(value), status, "application/json", **headers)


FOUND = answer({"organic": LINKED})


def search(query=QUERY):
    return call("web_search", query=query)


async def run(repo, *calls, provider="serper", allow=("web_search",)):
    web = {"search": provider, "search_url": "http://search.test/s"}
    return await run_turn(repo, calls, batch=True, on_ask="deny", allow=list(allow), web=web)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """A clock that moves only when it is waited for."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(web_search, "sleep", sleep)
    monkeypatch.setattr(web_search, "monotonic", lambda: sum(waited))
    for name in ("SERPAPI", "SERPER", "BRAVE"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    return waited


@pytest.mark.parametrize(
    ("provider", "found", "wanted"),
    [
        ("serpapi", {"organic_results": LINKED}, {"api_key": KEY, "engine": "google"}),
        ("serper", {"organic": LINKED}, {"X-API-KEY": KEY, "Content-Type": "application/json"}),
        ("brave", {"web": {"results": BRAVE}}, {"X-Subscription-Token": KEY}),
        ("searxng", {"results": SEARXNG}, {"format": "json"}),
    ],
)
async def test_each_provider_gives_the_same_list(repo, site, provider, found, wanted):
    site.pages["/s"] = [answer(found), answer({"error": "There are no results."})]
    engine = await run(repo, search(), search("nothing"), provider=provider)
    hit, (first, second) = site.hits[0], results(engine)
    sent = dict(parse_qsl(urlsplit(hit.path).query)) | json.loads(hit.body or "{}") | dict(hit.headers)
    assert sent.items() >= (wanted | {"q": QUERY}).items()
    assert "1. Ports\n   http://docs.test/ports\n   It is 7341." in first.text and first.details["untrusted"]
    assert "Nothing was found" in second.text and KEY not in repr(engine.state.log)


async def test_searches_are_spaced_and_cached_across_sub_agents(repo, site, waits):
    site.pages["/s"] = FOUND
    child = [call("delegate", task="Look."), search(), search("other"), say("Seen.")]
    await run(repo, search(), *child, search("other"))
    assert len(site.hits) == 2 and waits == [2]


async def test_the_cache_runs_out(repo, site, waits):
    def later(request):
        waits.append(web_search.CACHE_SECONDS)
        return search()

    site.pages["/s"] = FOUND
    await run(repo, search(), later)
    assert len(site.hits) == 2


async def test_passing_faults_are_retried_as_the_provider_asks(repo, site, waits):
    site.pages["/s"] = [answer({}, 429, retry_after=17), answer({}, 503), answer({}, 500), FOUND]
    assert results(await run(repo, search()))[0].outcome == "ok"
    assert waits[0] == 17 and 3 <= waits[2] <= 4


async def test_a_long_wait_is_reported_and_kept_to(repo, site, waits):
    site.pages["/s"] = answer({}, 429, retry_after="Fri, 01 Jan 2100 00:00:00 GMT")
    engine = await run(repo, search(), search("other"))
    assert all("no more searches" in it.text for it in results(engine)) and len(site.hits) == 1 and not waits


async def test_a_key_is_neither_shown_nor_sent_on(repo, site):
    site.pages["/s"] = [
        answer({"error": {"message": f"Bad key {KEY}"}}, 401),
        redirect("http://other.test/s"),
    ]
    engine = await run(repo, search(), search())
    assert "Bad key" in results(engine)[0].text and "SERPER_API_KEY" in results(engine)[0].text
    assert KEY not in repr(engine.state.log) and [hit.host for hit in site.hits] == ["search.test"] * 2


async def test_a_search_needs_its_host_allowed_and_its_key(repo, site, monkeypatch):
    assert denied(await run(repo, search(), allow=())) == [f"web_search {QUERY}"]
    monkeypatch.delenv("SERPER_API_KEY")
    assert "set SERPER_API_KEY" in results(await run(repo, search()))[0].text and not site.hits


async def test_searching_and_browsing_are_offered_only_once_configured(repo):
    async with opened(repo) as engine:
        assert {"web_fetch", "web_search", "browse"} & set(engine.parts.tool_env.registry.loadable) == {
            "web_fetch"
        }
    with pytest.raises(UsageError, match="search_url"):
        make_launcher(repo, web={"search": "searxng"})


@pytest.mark.parametrize("web", [{"search": "google"}, {"search": "brave", "search_engine_id": "engine7"}])
def test_a_config_for_googles_search_is_told_what_to_use_instead(web):
    with pytest.raises(ValueError, match=r"was removed.*Delete search_engine_id.*serper"):
        Web.model_validate(web)
