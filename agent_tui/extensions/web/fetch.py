"""Fetches an address, with a decision for every redirect."""

import asyncio
from dataclasses import dataclass

from agent_tui_sandboxes.network import client
from agent_tui_sandboxes.network.dialer import Refusal
from agent_tui_sandboxes.network.urls import Url
from agent_tui_tools.base import Result, ToolError

from .page_text import readable
from .permits import Permit
from .tools import paged

MAX_SECONDS = 30.0
_KEPT = 8
_HEADERS = {"Accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}


@dataclass(frozen=True)
class _Document:
    url: Url  # where the redirects ended
    status: int
    text: str


class Fetcher:
    def __init__(self) -> None:
        self._recent: dict[Url, _Document] = {}  # so that later pages are of the same text as the first

    async def fetch(self, permit: Permit, url: Url, page: int) -> Result:
        document = self._recent.pop(url, None)
        if document is None or page == 1:
            document = await _load(permit, url)
        self._recent = dict([*self._recent.items(), (url, document)][-_KEPT:])
        ok = document.status < 300
        remark = "" if ok else f"[The server answered with status {document.status}.]"
        text = document.text or "[Empty.]"
        return paged(f"URL: {document.url}", text, page, ok=ok, remark=remark, status=document.status)


async def _load(permit: Permit, url: Url) -> _Document:
    try:
        url, response = await client.get(permit.dialer, url, _HEADERS, MAX_SECONDS)
    except Refusal as refusal:
        raise ToolError(f"Not fetched: {refusal}.") from None
    finally:
        await permit.dialer.close()
    content_type = response.headers.get("content-type", "")
    text = await asyncio.to_thread(readable, response.body, content_type, str(url))
    return _Document(url, response.status, text)
