"""The user's own outbound proxy, from HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from ..rules import hosts


@dataclass(frozen=True)
class UpstreamProxy:
    host: str
    port: int
    tls: bool
    headers: list[tuple[bytes, bytes]] = field(repr=False)  # its credentials


def proxy_for(host: str, port: int, environment: Mapping[str, str], *, tunnel: bool) -> UpstreamProxy | None:
    """Raises ValueError, without repeating the setting, if that cannot be used."""
    names = ("https_proxy" if tunnel else "http_proxy", "all_proxy")
    spellings = [spelling for name in names for spelling in (name, name.upper())]
    variable = next((name for name in spellings if environment.get(name)), None)
    exceptions = environment.get("no_proxy") or environment.get("NO_PROXY", "")
    if variable is None or hosts.is_loopback(host) or _is_excepted(host, port, exceptions):
        return None
    with suppress(ValueError):
        return _parse(environment[variable].strip())
    raise ValueError(f"{variable} on the host must be an http:// or https:// address; SOCKS is not supported")


def _parse(value: str) -> UpstreamProxy:
    url = urlsplit(value if "://" in value else f"http://{value}")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError
    headers = []
    if url.username is not None:
        credentials = f"{unquote(url.username)}:{unquote(url.password or '')}".encode()
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(credentials)))
    tls = url.scheme == "https"
    return UpstreamProxy(url.hostname, url.port or (443 if tls else 80), tls, headers)


def _is_excepted(host: str, port: int, exceptions: str) -> bool:
    names = [entry.removeprefix("*.").strip(".") for entry in re.split(r"[,\s]+", exceptions)]
    for name in filter(None, names):
        for pattern in (name, f"*.{name}"):
            with suppress(ValueError):
                if hosts.HostPattern.parse(pattern).matches(host, port):
                    return True
    return False
