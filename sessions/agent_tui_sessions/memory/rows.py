"""Reads and writes single memories on an open connection, keeping the word index and the audit in step."""

import time
from dataclasses import fields, replace
from typing import Any

import apsw

from . import words
from .records import Action, Draft, Memory, Scope

PREFIXES: dict[Scope, str] = {"project": "m", "user": "u"}
_COLUMNS = [field.name for field in fields(Memory) if field.name != "scope"]


def number_of(memory_id: str) -> int:
    return int(memory_id[1:])


def gist_of(draft: Draft) -> str:
    """What a later draft must share with this one to take its place."""
    if draft.question:
        return "question " + words.gist(draft.question.rstrip("? "))
    return f"passage {words.gist(draft.text)}" if draft.origin == "document" else words.gist(draft.text)


class Rows:
    def __init__(self, db: apsw.Connection, scope: Scope) -> None:
        self.db = db
        self._scope = scope

    def select(self, clause: str, *values: Any) -> list[Memory]:
        rows = self.db.execute(f"SELECT {', '.join(_COLUMNS)} FROM memories {clause}", values)
        return [self._memory(dict(zip(_COLUMNS, row, strict=True))) for row in rows]

    def insert(self, draft: Draft, actor: str) -> Memory:
        sql = """
            INSERT INTO memories VALUES (NULL, 0, :text, :origin, :session, :source, :source_hash, :expires,
                :question, 0, :now, :now, :gist)
        """
        self.db.execute(sql, vars(draft) | {"now": time.time(), "gist": gist_of(draft)})
        number = self.db.last_insert_rowid()
        self._index(number, draft.text, self.audit(number, "added", actor))
        return self.select("WHERE id = ?", number)[0]

    def update(self, old: Memory, draft: Draft, action: Action | None, actor: str) -> Memory:
        """Without an `action`, the text must be the same and nothing is audited."""
        number = number_of(old.id)
        sql = """
            UPDATE memories SET text = :text, origin = :origin, session = :session, source = :source,
                source_hash = :source_hash, expires = :expires, question = :question, stale = 0,
                updated = :now, gist = :gist
            WHERE id = :id
        """
        self.db.execute(sql, vars(draft) | {"now": time.time(), "gist": gist_of(draft), "id": number})
        is_reworded = draft.text != old.text
        revision = self.audit(number, action, actor, old.text if is_reworded else "") if action else 0
        if is_reworded:
            self._index(number, draft.text, revision)
        return self.select("WHERE id = ?", number)[0]

    def mark(self, memory: Memory, source_hash: str | None, actor: str) -> Memory:
        """Compares with the source as it is now. The first hash that is seen is the one to go by."""
        known = memory.source_hash or source_hash or ""
        stale = source_hash != known
        sql = "UPDATE memories SET stale = ?, source_hash = ? WHERE id = ?"
        self.db.execute(sql, [stale, known, number_of(memory.id)])
        if stale != memory.stale:
            self.audit(number_of(memory.id), "stale" if stale else "current", actor)
        return replace(memory, stale=stale, source_hash=known)

    def delete(self, memory: Memory, action: Action, actor: str) -> None:
        number = number_of(memory.id)
        self.db.execute("DELETE FROM memories WHERE id = ?", [number])
        self.db.execute("DELETE FROM search WHERE rowid = ?", [number])
        self.audit(number, action, actor, memory.text if action == "expired" else "")

    def audit(self, number: int, action: Action, actor: str, old_text: str = "") -> int:
        sql = "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)"
        self.db.execute(sql, [number, time.time(), action, actor, old_text])
        return self.db.last_insert_rowid()

    def _index(self, number: int, text: str, revision: int) -> None:
        self.db.execute("UPDATE memories SET revision = ? WHERE id = ?", [revision, number])
        self.db.execute("REPLACE INTO search (rowid, words) VALUES (?, ?)", [number, words.indexed(text)])

    def _memory(self, row: dict[str, Any]) -> Memory:
        row |= {"id": f"{PREFIXES[self._scope]}{row['id']}", "stale": bool(row["stale"])}
        return Memory(scope=self._scope, **row)
