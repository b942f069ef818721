"""API keys. Only their hashes are kept."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from agent_tui.config.project_names import EVAL_OWNER
from agent_tui.errors import UsageError
from agent_tui_sessions.store import Store

from . import store_schema

PREFIX = "atk_"
MAX_USER_CHARACTERS = 255
_COLUMNS = "id, owner, note, created, expires, revoked"


@dataclass(frozen=True)
class Key:
    id: str
    user: str
    note: str
    created: float
    expires: float | None
    revoked: float | None

    @property
    def status(self) -> str:
        if self.revoked is not None:
            return "revoked"
        return "expired" if self.expires is not None and self.expires <= time.time() else "active"


def is_user_name(name: object) -> bool:
    if not isinstance(name, str) or name == EVAL_OWNER:  # its runs are in the same ledger
        return False
    return 0 < len(name) <= MAX_USER_CHARACTERS and name.isprintable() and name == name.strip()


class Keys:
    def __init__(self, store: Store) -> None:
        store_schema.ensure(store)
        self._store = store

    def create(self, user: str, note: str = "", expires: float | None = None) -> tuple[Key, str]:
        """Also returns the token, which cannot be had again."""
        if not is_user_name(user):
            raise UsageError(
                f"A user's name is 1 to {MAX_USER_CHARACTERS} printable characters, with no outer space, "
                f"and is not `{EVAL_OWNER}`."
            )
        key = Key(secrets.token_hex(6), user, note, time.time(), expires, None)
        token = f"{PREFIX}{key.id}_{secrets.token_hex(32)}"
        sql = "INSERT INTO server_keys (id, owner, digest, note, created, expires) VALUES (?, ?, ?, ?, ?, ?)"
        self._store.execute(sql, key.id, user, _digest(token), note, key.created, expires)
        return key, token

    def all(self) -> list[Key]:
        return self._select("ORDER BY created")

    def of_token(self, token: str) -> Key | None:
        return next(iter(self._select("WHERE digest = ?", _digest(token))), None)

    def get(self, key_id: str) -> Key | None:
        return next(iter(self._select("WHERE id = ?", key_id)), None)

    def revoke(self, name: str) -> Key:
        """`name` is the start of a key's id, or a whole key that has leaked."""
        key_id = name.removeprefix(PREFIX).partition("_")[0]
        found = [key for key in self.all() if key_id and key.id.startswith(key_id)]
        if len(found) != 1:
            count = "Several keys start" if found else "No key starts"
            raise UsageError(f"{count} with {key_id!r}. `agent-tui serve keys list` shows their ids.")
        sql = "UPDATE server_keys SET revoked = ? WHERE id = ? AND revoked IS NULL"
        self._store.execute(sql, time.time(), found[0].id)
        return found[0]

    def _select(self, rest: str, *parameters: str) -> list[Key]:
        rows = self._store.query(f"SELECT {_COLUMNS} FROM server_keys {rest}", *parameters)
        return [Key(user=row.pop("owner"), **row) for row in rows]


def _digest(token: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()
