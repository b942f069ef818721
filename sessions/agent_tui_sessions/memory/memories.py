"""The memories in view from one project: its own and the user-wide ones, under one profile."""

import re
from collections.abc import Callable, Sequence

from ..store import NO_LIMIT, Store
from .collection import Shelf, unknown
from .records import Change, Memory, Scope
from .rows import PREFIXES


class Memories:
    """Every method blocks."""

    def __init__(self, store: Store, profile: str, project: str, scrub: Callable[[str], str]) -> None:
        self.project = store.shelf(profile, project, scrub)
        self.user = store.shelf(profile, None, scrub)
        self.scrub = scrub

    @property
    def shelves(self) -> list[Shelf]:
        """Those that have ever held something."""
        return [shelf for shelf in (self.project, self.user) if shelf.exists()]

    def is_empty(self) -> bool:
        return not any(shelf.select("LIMIT 1") for shelf in self.shelves)

    def shelf(self, scope: Scope) -> Shelf:
        return self.user if scope == "user" else self.project

    def shelf_of(self, memory_id: str) -> Shelf:
        for scope, prefix in PREFIXES.items():
            if re.fullmatch(prefix + "[1-9][0-9]{0,15}", memory_id):
                return self.shelf(scope)
        raise unknown(memory_id)

    def get(self, memory_id: str) -> Memory:
        return self.shelf_of(memory_id).get(memory_id)

    def newest(self, limit: int = -1) -> list[Memory]:
        clause = "ORDER BY updated DESC, id DESC LIMIT ?"
        limit = NO_LIMIT if limit < 0 else limit
        found = [memory for shelf in self.shelves for memory in shelf.select(clause, limit)]
        found.sort(key=lambda memory: -memory.updated)
        return found[:limit]

    def forget(self, ids: Sequence[str]) -> int:
        """Returns how many there were. Nothing is forgotten if one is unknown even to the audit trail."""
        known = {change.memory for change in self.history()}
        for memory_id in ids:
            if memory_id not in known:
                raise unknown(memory_id)
        return sum(shelf.forget([it for it in ids if self.shelf_of(it) is shelf]) for shelf in self.shelves)

    def history(self, memory_id: str | None = None) -> list[Change]:
        shelves = self.shelves if memory_id is None else [self.shelf_of(memory_id)]
        changes = [change for shelf in shelves for change in shelf.history(memory_id)]
        if memory_id is not None and not changes:
            raise unknown(memory_id)
        return sorted(changes, key=lambda change: change.at)
