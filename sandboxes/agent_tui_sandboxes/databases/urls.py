"""Parses database URLs. No error repeats a URL, since it may hold a password."""

import os
import re
from urllib.parse import unquote

from ..errors import SandboxError
from ..secrets.redaction import MARK

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://")  # SQLAlchemy adds a driver's name
_SQLITE = re.compile(r"sqlite3?(?:\+\w+)?:///(.+)", re.DOTALL)
# Up to the last @, so that a password with an unescaped @ or / is covered too.
_PASSWORDS = (re.compile(r"(?s)(://[^:/]*:)(.+)(?=@)"), re.compile(r"(?i)(password\s*=\s*)([^&]+)"))


def expanded(url: str) -> str:
    """Replaces each `${VARIABLE}` with its value."""
    for name in _VARIABLE.findall(url):
        if not os.environ.get(name):
            raise SandboxError(f"The database's URL comes from {name}, which the user has not set.")
    return _VARIABLE.sub(lambda match: os.environ[match[1]], url).strip()


def sqlite_path(url: str) -> str | None:
    match = _SQLITE.fullmatch(url)
    return match[1] if match else None


def postgres_url(url: str) -> str:
    """The URL in the form that libpq takes."""
    if not (scheme := _POSTGRES.match(url)):
        raise SandboxError("The database's URL must start with postgresql:// or sqlite:///. Tell the user.")
    return "postgresql://" + url[scheme.end() :]


def passwords(url: str) -> list[str]:
    """Each password in the URL twice: as written, then percent-decoded."""
    found = [match[2] for pattern in _PASSWORDS for match in pattern.finditer(url)]
    return [form for password in found for form in (password, unquote(password))]


def without_password(url: str) -> str:
    for pattern in _PASSWORDS:
        url = pattern.sub(rf"\1{MARK}", url)
    return url
