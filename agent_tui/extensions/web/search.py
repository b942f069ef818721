"""Searches through the configured provider, with a rate limit, retries and a cache."""

import asyncio
import html
import json
import os
import random
import time
from asyncio import sleep
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from time import monotonic
from typing import Any
from urllib.parse import quote_plus, urlencode

from agent_tui.config.settings import Web
from agent_tui.util.text import one_line
from agent_tui_sandboxes.network import client
from agent_tui_sandboxes.network.client import Request
from agent_tui_sandboxes.network.dialer import Refusal
from agent_tui_sandboxes.network.urls import Url
from agent_tui_sandboxes.secrets.redaction import MARK
from agent_tui_sandboxes.util import clock
from agent_tui_tools.base import Result, ToolError
from agent_tui_tools.untrusted import untrusted_result

from .fetch import HostAccess

COUNT = 10  # always asked for, so that one cached answer serves any count.
ATTEMPTS = 4
MAX_WAIT = 60.0
CACHE_SECONDS = 900.0
_SECONDS = 30.0
_RETRY_STATUSES = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Provider:
    """How to call one search API, and where its answer holds the results."""

    endpoint: str
    results: tuple[str, ...]  # the keys that lead to the list of results in the answer
    link: str
    snippet: str
    parameters: Mapping[str, str | int] = field(default_factory=dict)
    key_variable: str = ""
    key_header: str = ""
    key_parameter: str = ""
    posts: bool = False
    if_forbidden: str = ""

    def request(self, url: Url, key: str, query: Mapping[str, str]) -> Request:
        parameters = {**query, **self.parameters}
        headers = {"Accept": "application/json"}
        if self.key_header:
            headers[self.key_header] = key
        if self.key_parameter:
            parameters[self.key_parameter] = key
        if self.posts:
            headers["Content-Type"] = "application/json"
            return Request(url, headers, json.dumps(parameters).encode())
        separator = "&" if "?" in url.path else "?"
        return Request(replace(url, path=url.path + separator + urlencode(parameters)), headers)

    def items(self, answer: Any) -> list[dict[str, Any]]:
        """The results in the provider's answer. Empty if the list is missing, as it often is for no hits."""
        for name in self.results:
            answer = answer.get(name) if isinstance(answer, dict) else None
        found = answer if isinstance(answer, list) else []
        return [item for item in found if isinstance(item, dict) and item.get(self.link)]


PROVIDERS = {
    "serpapi": Provider(
        "https://serpapi.com/search.json",
        results=("organic_results",),
        link="link",
        snippet="snippet",
        parameters={"engine": "google"},
        key_variable="SERPAPI_API_KEY",
        key_parameter="api_key",
    ),
    "serper": Provider(
        "https://google.serper.dev/search",
        results=("organic",),
        link="link",
        snippet="snippet",
        parameters={"num": COUNT},
        key_variable="SERPER_API_KEY",
        key_header="X-API-KEY",
        posts=True,
    ),
    "brave": Provider(
        "https://api.search.brave.com/res/v1/web/search",
        results=("web", "results"),
        link="url",
        snippet="description",
        parameters={"count": COUNT, "text_decorations": "false"},
        key_variable="BRAVE_API_KEY",
        key_header="X-Subscription-Token",
    ),
    "searxng": Provider(
        "",
        results=("results",),
        link="url",
        snippet="content",
        parameters={"format": "json"},
        if_forbidden="The instance must list json under search.formats in its settings.yml.",
    ),
}


class Searcher:
    """Sends one search at a time to the configured provider, and caches the results."""

    def __init__(self, settings: Web) -> None:
        assert settings.search
        self._settings = settings
        self._provider = PROVIDERS[settings.search]
        self._key = os.environ.get(self._provider.key_variable, "").strip()
        self._cache: dict[str, tuple[float, list[str]]] = {}
        self._lock = asyncio.Lock()
        self._not_before = 0.0

    def address(self) -> Url:
        variable = self._provider.key_variable
        if variable and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise ToolError(f"Searching needs a key: the user can set {variable} and start again.")
        return Url.parse(self._settings.search_url or self._provider.endpoint)

    async def search(self, access: HostAccess, query: str, count: int) -> Result:
        async with self._lock:
            self._cache = {key: entry for key, entry in self._cache.items() if entry[0] > monotonic()}
            cached = query in self._cache
            if not cached:
                response = await self._request(access, query)
                answer = self._read(response)
                if response.status != 200 or not isinstance(answer, dict):
                    return self._failure(response.status, answer)
                hits = [self._hit(item) for item in self._provider.items(answer)]
                self._cache[query] = (monotonic() + CACHE_SECONDS, hits)
            hits = self._cache[query][1][:count]
        if not hits:
            return Result("Nothing was found. Try other words.")
        listed = "\n".join(f"{number}. {hit}" for number, hit in enumerate(hits, 1))
        return untrusted_result(listed, count=len(hits), cached=cached)

    async def _request(self, access: HostAccess, query: str) -> client.Response:
        """Sends the request, with retries. Follows no redirect, which would give the key to another host."""
        request = self._provider.request(self.address(), self._key, {"q": query})
        outcome: client.Response | Refusal = Refusal(502, "it was not tried")
        for attempt in range(ATTEMPTS):
            await self._wait()
            outcome = await _send(access, request)
            if outcome.status not in _RETRY_STATUSES:
                break
            stated = _retry_after(outcome) if isinstance(outcome, client.Response) else None
            pause = 2**attempt * random.uniform(0.75, 1.0) if stated is None else stated
            self._not_before = max(self._not_before, monotonic() + pause)
        if isinstance(outcome, Refusal):
            raise ToolError(f"The search failed: {outcome}.")
        return outcome

    async def _wait(self) -> None:
        seconds = self._not_before - monotonic()
        if seconds > MAX_WAIT:
            raise ToolError(f"The search provider takes no more searches for {seconds:.0f} s.")
        if seconds > 0:
            await sleep(seconds)
        self._not_before = monotonic() + 60 / self._settings.searches_per_minute

    def _read(self, response: client.Response) -> Any:
        text = response.body.decode(errors="replace")
        # Before anything is cut short, as part of a key would no longer be recognised.
        for spelling in filter(None, (self._key, quote_plus(self._key))):
            text = text.replace(spelling, MARK)
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        return None

    def _hit(self, item: dict[str, Any]) -> str:
        title, snippet = (
            html.unescape(str(item.get(key) or "")) for key in ("title", self._provider.snippet)
        )
        lines = [one_line(title), one_line(str(item[self._provider.link]), 2000), one_line(snippet, 500)]
        return "\n   ".join(filter(None, lines))

    def _failure(self, status: int, answer: Any) -> Result:
        text = f"The search failed: {self._settings.search} answered with status {status}."
        if status in (401, 403):
            text += " " + (self._provider.if_forbidden or f"Is {self._provider.key_variable} right?")
        elif status < 400:
            text += " That was no list of results. Is web.search_url the endpoint itself?"
        message = (answer.get("error") or answer.get("message")) if isinstance(answer, dict) else None
        if isinstance(message, dict):
            message = message.get("message") or message.get("detail")
        return (
            untrusted_result(one_line(str(message), 300), ok=False, remark=text)
            if message
            else Result(text, False)
        )


async def _send(access: HostAccess, request: client.Request) -> client.Response | Refusal:
    try:
        async with clock.timeout(_SECONDS):
            return await client.send(access.dialer, request)
    except TimeoutError:
        return Refusal(504, f"no answer within {_SECONDS:g} s")
    except Refusal as refusal:
        return refusal


def _retry_after(response: client.Response) -> float | None:
    stated = response.headers.get("retry-after", "")
    if stated.isdecimal():
        return float(stated)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(stated).timestamp() - time.time()
    return None
