"""Parses a PostgreSQL URL, and keeps a connection to it that threads share and that reconnects by itself."""

import hashlib
import re
import select
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus
from psycopg.rows import DictRow, dict_row

from ..errors import RESUME_HINT, ConnectionLost, StoreError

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
SCHEMA = "agent_tui"
OLDEST_SERVER = 14
# The server ends a transaction whose client has stalled, or a connection whose machine has gone, so that
# neither keeps its locks. Callers count on each statement seeing what was committed before it.
_SETTINGS = f"""
    SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '30s'; SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 30000; SET default_transaction_isolation = 'read committed'; SET jit = off;
    SELECT set_config('search_path', '{SCHEMA}, ' || current_setting('search_path'), false)
"""
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_FIXES = {
    "password": "Check the user and the password in the URL, or in ~/.pgpass.",
    "does not exist": "Create it, as with `createdb`, or correct the URL.",
    "too many": "Raise the server's max_connections, or run fewer processes.",
    "permission denied": "Make this user the owner of the database.",
    "lock timeout": "Another program holds a lock there. Try again once it has let go.",
    "no space": f"Free some disk space on the server and try again. {RESUME_HINT}",
    "read-only": "Name the primary server in the URL, not a replica.",
}


class Address:
    """A parsed URL. `shown` has no password, so messages can quote it."""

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


def lock_key(name: str) -> int:
    """The number of the advisory lock that stands for this name."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8]) >> 1


class Connection:
    """One connection, used by one thread at a time. Statements take `?` for parameters, as in SQLite."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.lock = threading.RLock()
        self.on_reconnect: Callable[[], None] = lambda: None
        self._in_transaction = False
        self._is_closed = False
        self._backend: DictRow | None = None  # the server's process for our last connection
        self._raw = self._connect()

    @property
    def is_up(self) -> bool:
        return not self._raw.closed

    def close(self) -> None:
        with self.lock:
            self._is_closed = True
            self._raw.close()

    def query(self, sql: str, *parameters: object) -> list[DictRow]:
        cursor = self.run(sql, parameters)
        return cursor.fetchall() if cursor.description else []

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        return next((value for row in self.query(sql, *parameters) for value in row.values()), None)

    def run(
        self, sql: str, parameters: Sequence[object] = (), repeatable: bool = False
    ) -> psycopg.Cursor[DictRow]:
        """Runs one statement and returns its cursor.

        If the connection drops outside a transaction, a read or a `repeatable` write is sent again on a new
        one.
        """
        repeatable = repeatable or sql.lstrip().startswith(("SELECT", "BEGIN"))
        with self.lock:
            self.reconnect_if_dropped()
            try:
                return self._send(sql, parameters)
            except ConnectionLost:
                if self._in_transaction or not repeatable:
                    raise
            self.reconnect_if_dropped()
            return self._send(sql, parameters)

    def run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        if len(rows) == 1:
            self.run(sql, rows[0])
            return
        with self.transaction(), self._explained():
            self._raw.cursor().executemany(_with_placeholders(sql), map(_storable, rows))

    @contextmanager
    def transaction(self, alone: str = "") -> Iterator[None]:
        with self.lock, self._outermost():
            if alone:
                self.run("SELECT pg_advisory_xact_lock(?)", [lock_key(f"alone {alone}")])
            yield

    def reconnect_if_dropped(self) -> None:
        """Reconnects if the connection has dropped, unless a transaction is open: that one must fail."""
        if self._is_closed:
            raise StoreError(f"The session store {self.address.shown} was closed.")
        if self._in_transaction or self._is_alive():
            return
        self._raw.close()
        self._raw = self._connect()
        # In a transaction, so that a second drop cannot call this method recursively.
        try:
            self._send("BEGIN")
            self._in_transaction = True
            self.on_reconnect()
            self._send("COMMIT")
        except BaseException:
            self._raw.close()
            raise
        finally:
            self._in_transaction = False

    @contextmanager
    def _outermost(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        try:
            self.run("BEGIN")
            self._in_transaction = True
            yield
            if self._raw.info.transaction_status == TransactionStatus.INERROR:
                raise StoreError(f"Nothing was saved in {self.address.shown}, as a statement had failed.")
            self._send("COMMIT")
        except BaseException:
            with suppress(psycopg.Error):
                self._raw.rollback()
            raise
        finally:
            self._in_transaction = False

    def _is_alive(self) -> bool:
        """Whether the connection is still open.

        It asks the server only if the idle socket is readable, which means closed or about to be.
        """
        if self._raw.closed:
            return False
        poll = select.poll()
        poll.register(self._raw.fileno(), select.POLLIN)
        if poll.poll(0):
            with suppress(ConnectionLost):
                self._send("SELECT 1")
        return not self._raw.closed

    def _send(self, sql: str, parameters: Sequence[object] = ()) -> psycopg.Cursor[DictRow]:
        with self._explained():
            return self._raw.execute(_with_placeholders(sql), _storable(parameters))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = _cause(error)
            if self._raw.closed:
                raise ConnectionLost(
                    f"The connection to the session store {self.address.shown} was lost: {cause}. "
                    f"Try again once the server answers. {RESUME_HINT}"
                ) from error
            message = f"The session store {self.address.shown} cannot be used: {cause}. {_fix(cause)}"
            raise StoreError(message.strip()) from error

    def _connect(self) -> psycopg.Connection[DictRow]:
        raw = None
        try:
            raw = psycopg.connect(self.address.conninfo, autocommit=True, row_factory=dict_row)
            self._prepare(raw)
        except (psycopg.Error, UnicodeError) as error:
            if raw:
                raw.close()
            cause = _cause(error)
            fix = _fix(cause) or "Check that the server runs, and that `store` names it."
            resume = f" {RESUME_HINT}" if self._backend else ""
            raise ConnectionLost(
                f"The session store {self.address.shown} cannot be reached: {cause}. {fix}{resume}"
            ) from None
        return raw

    def _prepare(self, raw: psycopg.Connection[DictRow]) -> None:
        encoding = raw.info.parameter_status("server_encoding")
        if raw.info.server_version < OLDEST_SERVER * 10_000 or encoding != "UTF8":
            raw.close()
            raise StoreError(
                f"The session store {self.address.shown} must be a database in UTF8, on PostgreSQL "
                f"{OLDEST_SERVER} or later. Make one with `createdb -E UTF8 -T template0 NAME`."
            )
        raw.adapters.register_loader("numeric", _NumberLoader)
        raw.execute(_SETTINGS)
        if self._backend:
            # After a fault in the network the server may still think us connected, and keep our locks.
            sql = """
                SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                WHERE pid = %(pid)s AND backend_start = %(backend_start)s
            """
            raw.execute(sql, self._backend)
        sql = "SELECT pid, backend_start FROM pg_stat_get_activity(pg_backend_pid())"
        self._backend = raw.execute(sql).fetchone()


class _NumberLoader(Loader):
    """Loads sums and averages as int or float, like SQLite, instead of as Decimal."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


def _with_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _storable(values: Sequence[object]) -> list[object]:
    return list(map(_storable_value, values))


def _storable_value(value: object) -> object:
    """Converts a value to one that PostgreSQL accepts: no NUL in text, and a boolean as an integer."""
    if isinstance(value, str) and (not value.isascii() or "\0" in value):
        return _UNSTORABLE.sub("\ufffd", value)
    return int(value) if isinstance(value, bool) else value


def _cause(error: Exception) -> str:
    """The reason for a database error, from its first line only: the rest may quote stored text."""
    return str(error).strip().partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip(" .")


def _fix(cause: str) -> str:
    return next((fix for sign, fix in _FIXES.items() if sign in cause.lower()), "")
