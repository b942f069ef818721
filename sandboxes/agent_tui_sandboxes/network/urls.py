"""Normalizes web addresses, so that the rules check exactly what is requested."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urljoin, urlsplit

from ..rules import hosts

MAX_LENGTH = 8000
_PORTS = {"http": 80, "https": 443}
_PUNCTUATION = "%/:=&?~+!$,;'@()*[]"


@dataclass(frozen=True)
class Url:
    """A normalized http or https URL."""

    scheme: str
    host: str
    port: int
    path: str  # with the query
    fragment: str = ""

    @classmethod
    def parse(cls, text: str) -> "Url":
        """Parses and normalizes a URL. Its ValueError never quotes the text, which may hold a key."""
        if len(text) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
        if not re.match(r"\s*https?://", text, re.IGNORECASE):
            raise ValueError("it must start with http:// or https://")
        try:
            parts = urlsplit(text.strip())
            host = hosts.canonical(parts.hostname or "")
            port = _PORTS[parts.scheme] if parts.port is None else parts.port
        except (ValueError, KeyError):
            raise ValueError("its host or port is not valid") from None
        if parts.username is not None:
            raise ValueError("it must not hold a user name or password")
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return cls(parts.scheme, host, port, _quoted(path), _quoted(parts.fragment))

    @property
    def target(self) -> str:
        return hosts.join_port(self.host, self.port)

    @property
    def authority(self) -> str:
        return self.target.removesuffix(f":{_PORTS[self.scheme]}")

    def joined(self, reference: str) -> "Url":
        return Url.parse(urljoin(str(self), reference))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}" + (f"#{self.fragment}" if self.fragment else "")


def _quoted(text: str) -> str:
    return quote(text, _PUNCTUATION, errors="surrogateescape")
