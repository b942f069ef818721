"""A store's URL, taken apart so that no message need quote it."""

import re

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ..errors import StoreError

# A server that has gone silent is given up after about half a minute. The URL can say otherwise.
_DEFAULTS: dict[str, str | int | None] = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "agent-tui",
}
_MALFORMED = (
    "The store's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "with any @, /, % or space in a part of it as %40, %2F, %25 or %20."
)


class Address:
    def __init__(self, url: str) -> None:
        # libpq would take the rest of a password with a bare @ or / for the host, and name that in errors.
        if not re.fullmatch(r"postgres(?:ql)?://(?:[^@/]*@)?[^@]*", url):
            raise StoreError(_MALFORMED)
        try:
            parts = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            raise StoreError(_MALFORMED) from None  # its message quotes the URL
        if not re.fullmatch(r"[\d,]*", str(parts.get("port", ""))):  # a password, if the host was left out
            raise StoreError(_MALFORMED)
        self.conninfo = make_conninfo("", **(_DEFAULTS | parts | {"client_encoding": "UTF8"}))
        user = f"{parts['user']}@" if "user" in parts else ""
        port = f":{parts['port']}" if "port" in parts else ""
        self.shown = f"postgresql://{user}{parts.get('host', '')}{port}/{parts.get('dbname', '')}"
