"""Reads and writes single memories on an open connection, keeping the word index and the audit in step."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from typing import Any

from . import words
from .records import Action, Change, Draft, Memory, Scope
from .vectors import VectorStore

PREFIXES: dict[Scope, str] = {"project": "m", "user": "u"}
_COLUMNS = [field.name for field in fields(Memory) if field.name != "scope"]
_OF_A_DRAFT = [field.name for field in fields(Draft)]


def number_of(memory_id: str) -> int:
    return int(memory_id[1:])


def gist_of(draft: Draft) -> str:
    """What a later draft must share with this one to take its place."""
    if draft.question:
        return "question " + words.gist(draft.question.rstrip("? "))
    return f"passage {words.gist(draft.text)}" if draft.origin == "document" else words.gist(draft.text)


def sql_in(numbers: Iterable[int]) -> str:
    """SQL for "is one of these". No id or revision is 0."""
    return f"IN ({', '.join(f'{number:d}' for number in [0, *numbers])})"


class Rows(ABC):
    """Its statements see one shelf's rows, in the tables `memories` and `audit`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    @abstractmethod
    def run(self, sql: str, *values: Any) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Those on one shelf take turns."""

    @abstractmethod
    def set_words(self, number: int, text: str) -> None: ...

    @abstractmethod
    def drop_words(self, number: int) -> None: ...

    @abstractmethod
    def count_with(self, term: str, limit: int) -> int: ...

    @abstractmethod
    def best_with_any(self, weights: Mapping[str, float], limit: int) -> list[int]: ...

    @abstractmethod
    def newest_with_all(self, terms: Sequence[str], limit: int) -> list[int]: ...

    @abstractmethod
    def vectors(self, model: str) -> VectorStore:
        """It stays usable once the shelf is closed."""

    @abstractmethod
    def check(self) -> None:
        """Raises if the shelf is damaged or lacks something."""

    def value(self, sql: str, *values: Any) -> Any:
        return self.run(sql, *values)[0][0]

    def count(self) -> int:
        return int(self.value("SELECT count(*) FROM memories"))

    def select(self, clause: str, *values: Any) -> list[Memory]:
        rows = self.run(f"SELECT {', '.join(_COLUMNS)} FROM memories {clause}", *values)
        return [self._memory(dict(zip(_COLUMNS, row, strict=True))) for row in rows]

    def insert(self, draft: Draft, actor: str) -> Memory:
        sql = f"""
            INSERT INTO memories (revision, stale, created, updated, gist, {", ".join(_OF_A_DRAFT)})
            VALUES (0, 0, ?, ?, ?{", ?" * len(_OF_A_DRAFT)}) RETURNING id
        """
        now = time.time()
        number = self.value(sql, now, now, gist_of(draft), *vars(draft).values())
        self._index(number, draft.text, self.audit(number, "added", actor))
        return self.select("WHERE id = ?", number)[0]

    def update(self, old: Memory, draft: Draft, action: Action | None, actor: str) -> Memory:
        """Without an `action`, the text must be the same and nothing is audited."""
        number = number_of(old.id)
        changes = ", ".join(f"{name} = ?" for name in _OF_A_DRAFT)
        sql = f"UPDATE memories SET {changes}, stale = 0, updated = ?, gist = ? WHERE id = ?"
        self.run(sql, *vars(draft).values(), time.time(), gist_of(draft), number)
        is_reworded = draft.text != old.text
        revision = self.audit(number, action, actor, old.text if is_reworded else "") if action else 0
        if is_reworded:
            self._index(number, draft.text, revision)
        return self.select("WHERE id = ?", number)[0]

    def backdate(self, copy: Memory, original: Memory, trail: Sequence[Change]) -> None:
        number = number_of(copy.id)
        sql = "UPDATE memories SET stale = ?, created = ?, updated = ? WHERE id = ?"
        self.run(sql, original.stale, original.created, original.updated, number)
        for change in trail:
            sql = "INSERT INTO audit (memory, at, action, actor, old_text) VALUES (?, ?, ?, ?, ?)"
            self.run(sql, number, change.at, change.action, change.actor, change.old_text)

    def mark(self, memory: Memory, source_hash: str | None, actor: str) -> Memory:
        """Compares with the source as it is now. The first hash that is seen is the one to go by."""
        known = memory.source_hash or source_hash or ""
        stale = source_hash != known
        sql = "UPDATE memories SET stale = ?, source_hash = ? WHERE id = ?"
        self.run(sql, stale, known, number_of(memory.id))
        if stale != memory.stale:
            self.audit(number_of(memory.id), "stale" if stale else "current", actor)
        return replace(memory, stale=stale, source_hash=known)

    def delete(self, memory: Memory, action: Action, actor: str) -> None:
        number = number_of(memory.id)
        self.run("DELETE FROM memories WHERE id = ?", number)
        self.drop_words(number)
        self.audit(number, action, actor, memory.text if action == "expired" else "")

    def audit(self, number: int, action: Action, actor: str, old_text: str = "") -> int:
        sql = "INSERT INTO audit (memory, at, action, actor, old_text) VALUES (?, ?, ?, ?, ?) RETURNING id"
        return int(self.value(sql, number, time.time(), action, actor, old_text))

    def _index(self, number: int, text: str, revision: int) -> None:
        self.run("UPDATE memories SET revision = ? WHERE id = ?", revision, number)
        self.set_words(number, words.indexed(text))

    def _memory(self, row: dict[str, Any]) -> Memory:
        row |= {"id": f"{PREFIXES[self._scope]}{row['id']}", "stale": bool(row["stale"])}
        return Memory(scope=self._scope, **row)
