"""Fetches a page that a memory rests on, to hash it. Only the user's own commands do this."""

import asyncio
import hashlib
from html.parser import HTMLParser

from agent_tui_sandboxes.network import client
from agent_tui_sandboxes.network.dialer import Dialer, Refusal
from agent_tui_sandboxes.network.urls import Url
from agent_tui_sandboxes.rules.policy import Policy

SECONDS = 15
_GONE = (404, 410)


class Unreachable(Exception):
    """Nothing is known of the page now, which does not make a memory stale."""


async def page_hash(url: str, policy: Policy) -> str | None:
    """None if the page is gone. Of HTML, only the text counts: markup changes with every visit."""
    response = await _fetch(url, policy)
    if response.status in _GONE:
        return None
    if response.status >= 300:
        raise Unreachable(f"the server answered {response.status}")
    is_html = "html" in response.headers.get("content-type", "").lower()
    body = await asyncio.to_thread(_Text.of, response.body) if is_html else response.body
    return hashlib.sha256(body).hexdigest()


async def _fetch(url: str, policy: Policy) -> client.Response:
    """The address may have come from the model, so the rules on denied and private hosts hold here too."""

    async def is_not_denied(host: str, port: int) -> bool:
        return policy.denying_rule(host, port) is None

    dialer = Dialer(policy, is_not_denied)
    try:
        return (await client.get(dialer, Url.parse(url), {}, SECONDS))[1]
    except (Refusal, ValueError) as error:
        raise Unreachable(str(error)) from error
    finally:
        await dialer.close()


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._words: list[str] = []

    @classmethod
    def of(cls, page: bytes) -> bytes:
        parser = cls()
        parser.feed(page.decode(errors="replace"))
        parser.close()
        return " ".join(parser._words).encode(errors="replace")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self._words += data.split()
