"""Parses a service's URL, and keeps its token in the system keyring under that URL."""

import ipaddress
import logging
from dataclasses import dataclass
from urllib.parse import urlsplit

from agent_tui.errors import UsageError
from agent_tui.models.keys import SERVICE

_FORM = "Give the address of the dashboard, such as https://agents.example.org or http://127.0.0.1:8420."
_RUN_LINK = "/runs/"
VARIABLE = "AGENT_TUI_TOKEN"


@dataclass(frozen=True)
class Address:
    """The URL of a service."""

    url: str  # without a trailing slash
    is_loopback: bool
    run_id: str | None  # set if the URL was the dashboard's link to a run

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Parses a service's URL. Errors do not repeat the text, in case it holds a secret."""
        try:
            parts = urlsplit(text.strip())
            port = parts.port
        except ValueError:
            raise UsageError(f"That is not a URL. {_FORM}") from None
        if parts.scheme not in ("http", "https") or not parts.hostname or port == 0:
            raise UsageError(f"That is not an http or https URL. {_FORM}")
        if "@" in parts.netloc or parts.query:
            raise UsageError(f"A token never goes in the URL, nor does a password or a query. {_FORM}")
        path = parts.path.rstrip("/").removesuffix("/v1")
        url = f"{parts.scheme}://{parts.netloc.lower()}{path}"
        if not url.isprintable() or " " in url:
            raise UsageError(f"That URL has a space or a hidden character in it. {_FORM}")
        linked = parts.fragment.split("/")[2] if parts.fragment.startswith(_RUN_LINK) else ""
        return cls(url, is_loopback(parts.hostname), linked or None)

    @property
    def is_exposed(self) -> bool:
        """Whether others on the network could read what is sent."""
        return self.url.startswith("http:") and not self.is_loopback


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def stored_token(url: str) -> str | None:
    """The service's token from the keyring. None if there is none, or the keyring is locked or missing."""
    import keyring

    try:
        return keyring.get_password(SERVICE, url)
    except Exception as error:  # each backend has errors of its own
        logging.getLogger(__name__).info("The keyring cannot be read: %s", error)
        return None


def save_token(url: str, token: str) -> bool:
    """Saves the service's token in the keyring. Returns whether that worked."""
    import keyring

    try:
        keyring.set_password(SERVICE, url, token)
    except Exception as error:
        logging.getLogger(__name__).info("The keyring cannot be written: %s", error)
    return stored_token(url) == token


def remove_token(url: str) -> None:
    import keyring

    if stored_token(url) is None:
        raise UsageError(f"No token for {url} is in the keyring.")
    try:
        keyring.delete_password(SERVICE, url)
    except Exception as error:
        raise UsageError("The keyring did not remove the token. Unlock it and try again.") from error
