"""What differs between the search providers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

from agent_tui_sandboxes.network.client import Request
from agent_tui_sandboxes.network.urls import Url

COUNT = 10  # always asked for, so that one cached answer serves any count.


@dataclass(frozen=True)
class Provider:
    endpoint: str
    results: tuple[str, ...]  # the way to their list in the answer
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
        """Most providers leave the list out when it would be empty."""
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
