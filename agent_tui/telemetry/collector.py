"""Watches the requests to a collector, so that no one waits for one that is down."""

import ssl
import time
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from agent_tui_sandboxes.network.certificates import tls_context

_RETRIED = (429, 502, 503, 504)
_DOWN_SECONDS = 10  # as long as the exporter goes on trying one batch


class _TlsAdapter(HTTPAdapter):
    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, pool | {"ssl_context": self._context}

    @cached_property
    def _context(self) -> ssl.SSLContext:
        return tls_context()


class CollectorSession(requests.Session):
    """Carries one signal, one request at a time."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self.mount("https://", _TlsAdapter())
        self.host = urlsplit(url).netloc.rpartition("@")[2]
        self.failure: str | None = None  # of the latest request
        self._asked_at: float | None = None
        self._down_at: float | None = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        self._asked_at = time.monotonic()
        try:
            response = super().request(*arguments, **options)
        except OSError as error:
            self._note(_explained(error), is_down=True)
            raise
        failure = None if response.ok else f"answered with HTTP status {response.status_code}"
        self._note(failure, is_down=response.status_code in _RETRIED)
        return response

    def is_down(self, patience: float) -> bool:
        """Whether it has just failed, or has kept a request waiting for that many seconds."""
        now, asked_at, down_at = time.monotonic(), self._asked_at, self._down_at
        return bool((asked_at and now - asked_at > patience) or (down_at and now - down_at < _DOWN_SECONDS))

    def _note(self, failure: str | None, is_down: bool) -> None:
        self.failure = failure
        self._down_at = time.monotonic() if is_down else None
        self._asked_at = None


def _explained(error: OSError) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "has a certificate that is not trusted, or does not speak TLS"
    return "did not answer in time" if isinstance(error, requests.Timeout) else "cannot be reached"
