"""Checks whether the files and web pages that memories came from have changed."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from pathlib import Path

from agent_tui_sandboxes.network import client
from agent_tui_sandboxes.network.dialer import Dialer, Refusal
from agent_tui_sandboxes.network.urls import Url
from agent_tui_sandboxes.rules.policy import Policy
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.records import Memory, is_url

MAX_FILE_BYTES = 200 * 2**20
SECONDS = 15
_GONE = (404, 410)


def file_hash(path: Path) -> str | None:
    """The file's SHA-256. None unless it is a regular file of at most `MAX_FILE_BYTES`."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return None


def with_files_checked(memories: Memories, root: Path, found: Sequence[Memory]) -> list[Memory]:
    """Updates `stale` on each memory that came from a file, here and in the store. Blocking."""
    hash_of = cache(lambda source: file_hash(root / source))
    checked = []
    changed = set()
    for memory in found:
        is_file = memory.source and not is_url(memory.source)
        stale = hash_of(memory.source) != memory.source_hash if is_file else memory.stale
        if stale != memory.stale:
            changed.add((memory.scope, memory.source))
        checked.append(replace(memory, stale=stale))
    for scope, source in changed:
        memories.collection(scope).mark(source, hash_of(source))
    return checked


class Unreachable(Exception):
    """A page cannot be fetched now. That does not make its memories stale."""


async def page_hash(url: str, policy: Policy) -> str | None:
    """A web page's SHA-256, or None if it is gone. Of HTML only the text counts: markup often changes."""
    response = await _fetch(url, policy)
    if response.status in _GONE:
        return None
    if response.status >= 300:
        raise Unreachable(f"the server answered {response.status}")
    is_html = "html" in response.headers.get("content-type", "").lower()
    body = await asyncio.to_thread(_Text.of, response.body) if is_html else response.body
    return hashlib.sha256(body).hexdigest()


async def _fetch(url: str, policy: Policy) -> client.Response:
    """Fetches a page, obeying the rules on denied and private hosts: the model may have chosen the URL."""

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
    """Collects the visible words of an HTML page."""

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
