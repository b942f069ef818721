"""Fetches a URL, and applies the network rules to each host that it redirects to."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from agent_tui.core.egress import decide_target
from agent_tui.core.extension import Parts
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.network import client
from agent_tui_sandboxes.network.dialer import Dialer, Refusal
from agent_tui_sandboxes.network.urls import Url
from agent_tui_sandboxes.rules.hosts import join_port
from agent_tui_tools.base import Result, ToolError

from .page_text import paged, readable

MAX_SECONDS = 30.0
_KEPT = 8
_HEADERS = {"Accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}


class HostAccess:
    """Decides which hosts a call may reach: those approved with it, and any that the rules or user allow."""

    def __init__(
        self, parts: Parts, tool: str, step: int = 0, needs: Sequence[Need] = (), may_ask: bool = True
    ) -> None:
        self._parts = parts
        self._tool = tool
        self._may_ask = may_ask
        self._admitted: set[str] = set()
        self.dialer = Dialer(parts.approvals.policy, self.allows)
        self.renew(step, needs)

    def renew(self, step: int, needs: Sequence[Need], keep: bool = False) -> None:
        """Starts over for the next call. With `keep`, the hosts of earlier calls stay allowed."""
        self._step = step
        self._admitted = {need.target for need in needs} | (self._admitted if keep else set())
        self._answers = dict.fromkeys(self._admitted, True)

    @property
    def refused(self) -> list[str]:
        return [target for target, allowed in self._answers.items() if not allowed]

    async def allows(self, host: str, port: int) -> bool:
        parts, target = self._parts, join_port(host, port)
        if target not in self._answers:
            mode = (parts.parent or parts).config.settings.mode
            verdict = parts.approvals.policy.judge(self._tool, [Need("net", target)], mode)
            decision = await decide_target(
                parts.journal, parts.approvals, self._step, target, verdict, self._may_ask
            )
            self._answers[target] = decision.allowed
        return self._answers[target] and parts.tool_env.capabilities.reaches(host)


@dataclass(frozen=True)
class _Document:
    url: Url  # where the redirects ended
    status: int
    text: str


class Fetcher:
    """Fetches documents, and keeps the last few so that their later pages need no new request."""

    def __init__(self) -> None:
        self._recent: dict[Url, _Document] = {}  # so that later pages are of the same text as the first

    async def fetch(self, access: HostAccess, url: Url, page: int) -> Result:
        document = self._recent.pop(url, None)
        if document is None or page == 1:
            document = await _load(access, url)
        self._recent = dict([*self._recent.items(), (url, document)][-_KEPT:])
        ok = document.status < 300
        remark = "" if ok else f"[The server answered with status {document.status}.]"
        text = document.text or "[Empty.]"
        return paged(f"URL: {document.url}", text, page, ok=ok, remark=remark, status=document.status)


async def _load(access: HostAccess, url: Url) -> _Document:
    try:
        url, response = await client.get(access.dialer, url, _HEADERS, MAX_SECONDS)
    except Refusal as refusal:
        raise ToolError(f"Not fetched: {refusal}.") from None
    finally:
        await access.dialer.close()
    content_type = response.headers.get("content-type", "")
    text = await asyncio.to_thread(readable, response.body, content_type, str(url))
    return _Document(url, response.status, text)
