"""Fetches a page that a memory rests on, to hash it. Only the user's own commands do this."""

import hashlib
import http.client
import socket
import time
import urllib.request
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit

from agent_tui_sandboxes.rules import Policy, hosts

MAX_BYTES = 5 * 2**20
SECONDS = 15
_GONE = (404, 410)


class Unreachable(Exception):
    """Nothing is known of the page now, which does not make a memory stale."""


def page_hash(url: str, policy: Policy) -> str | None:
    """Blocks. None if the page is gone. Of HTML, only the text counts: markup changes with every visit."""
    opener = urllib.request.build_opener(_CheckedRedirects(policy))
    deadline = time.monotonic() + SECONDS
    try:
        _check(url, policy)
        request = urllib.request.Request(
            quote(url, safe="%/:=&?~#+!$,;'@()*[]"), None, {"User-Agent": "agent-tui"}
        )
        with opener.open(request, timeout=SECONDS) as response:
            body = _read(response, deadline)
            if response.headers.get_content_subtype() in ("html", "xhtml+xml"):
                body = _Text.of(body)
    except HTTPError as error:
        error.close()
        if error.code in _GONE:
            return None
        raise Unreachable(f"the server answered {error.code}") from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Unreachable(str(getattr(error, "reason", error))) from error
    return hashlib.sha256(body).hexdigest()


def _check(url: str, policy: Policy) -> None:
    """The address may have come from the model, so the network's rules on private hosts hold here too."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Unreachable("it does not lead to a web address")
    host = hosts.canonical(parts.hostname)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if rule := policy.denying_rule(host, port):
        raise Unreachable(f"the rule {rule.text} denies it")
    if not policy.names_private(host, port) and (hosts.is_private(host) or _resolves_to_private(host, port)):
        raise Unreachable(f"it is a private address; allow it with --allow '{hosts.rule_for(host, port)}'")


def _resolves_to_private(host: str, port: int) -> bool:
    # Behind a proxy, public names may not resolve at all.
    with suppress(socket.gaierror):
        return any(hosts.is_private(str(found[4][0])) for found in socket.getaddrinfo(host, port))
    return False


def _read(response: http.client.HTTPResponse, deadline: float) -> bytes:
    body = bytearray()
    while piece := response.read1(65536):
        body += piece
        if len(body) > MAX_BYTES:
            raise Unreachable(f"it is larger than {MAX_BYTES // 2**20} MB")
        if time.monotonic() > deadline:
            raise Unreachable(f"it took more than {SECONDS} s")
    if response.length:
        raise Unreachable("it was cut short")
    return bytes(body)


class _CheckedRedirects(urllib.request.HTTPRedirectHandler):
    max_redirections = 5

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def redirect_request(self, *arguments: Any) -> urllib.request.Request | None:
        _check(arguments[-1], self._policy)
        return super().redirect_request(*arguments)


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
