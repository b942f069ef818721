"""The passwords in the URLs of our own store and broker."""

import os
import re
from urllib.parse import unquote

OWN_URLS = ("AGENT_TUI_STORE", "AGENT_TUI_BROKER")
# For text that is one URL. It is generous, so that a password that is wrongly escaped is covered too.
_PASSWORD_IN_URL = re.compile(r"(?is)(://[^:/@]*:)(.+)(?=@)|(password=)([^&]+)")
_guarded: set[str] = set()


def without_password(url: str) -> str:
    return _PASSWORD_IN_URL.sub(lambda match: f"{match[1] or match[3]}***", url)


def guard_password(url: str) -> None:
    """For a URL from a config file. From now on, `own_passwords` has it."""
    _guarded.add(url)


def own_passwords() -> set[str]:
    """With their whole URLs, since a redactor does not look for a short or plain word alone."""
    found = set()
    for url in (*_guarded, *(os.environ.get(name, "") for name in OWN_URLS)):
        for match in _PASSWORD_IN_URL.finditer(url):
            password = match[2] or match[4]
            found |= {url, password, unquote(password)}
    return found
