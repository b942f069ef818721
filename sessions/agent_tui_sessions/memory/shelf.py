"""One file of memories: a project's, or the user-wide ones. Every method blocks."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from .connecting import Damaged, connect, transaction
from .records import MAX_CHARACTERS, BadMemory, Change, Draft, Memory, Saved, Scope
from .rows import PREFIXES, Rows, gist_of, number_of
from .schema import migrate
from .vectors import SqliteVectors, VectorStore

PROGRAM = "agent-tui"  # the actor of changes that no one asked for


class Shelf:
    def __init__(self, path: Path, scope: Scope, scrub: Callable[[str], str]) -> None:
        """The file is made by the first memory. All text passes through `scrub` on its way in."""
        self.path = path
        self.scope = scope
        self._scrub = scrub

    @contextmanager
    def reading(self) -> Iterator[Rows]:
        with connect(self.path) as db:
            migrate(db, self.path)
            rows = Rows(db, self.scope)
            self._expire(rows)
            yield rows

    @contextmanager
    def writing(self) -> Iterator[Rows]:
        with self.reading() as rows, transaction(rows.db):
            yield rows

    def select(self, clause: str = "ORDER BY id", *values: Any) -> list[Memory]:
        if not self.path.exists():
            return []
        with self.reading() as rows:
            return rows.select(clause, *values)

    def verified_count(self) -> int:
        """Reads the whole file, and raises if it is damaged."""
        if not self.path.exists():
            return 0
        with self.reading() as rows:
            if rows.db.execute("PRAGMA quick_check(1)").get != "ok":
                raise Damaged(self.path)
            return int(rows.db.execute("SELECT count(*) FROM memories").get)

    def get(self, memory_id: str) -> Memory:
        for memory in self.select("WHERE id = ?", number_of(memory_id)):
            return memory
        raise unknown(memory_id)

    def add(self, draft: Draft) -> Saved:
        """A near-duplicate merges with the memory that is there. A new answer replaces the old one."""
        draft = self.cleaned(draft)
        with self.writing() as rows:
            for old in rows.select("WHERE gist = ?", gist_of(draft)):
                if draft.question and draft.text != old.text:
                    return Saved(rows.update(old, draft, "edited", _actor(draft)), "edited")
                if not draft.source or old.source in ("", draft.source):
                    return Saved(rows.update(old, _merged(old, draft), "merged", _actor(draft)), "merged")
            return Saved(rows.insert(draft, _actor(draft)), "added")

    def edit(self, memory_id: str, draft: Draft) -> Saved:
        self.get(memory_id)
        draft = self.cleaned(draft)
        with self.writing() as rows:
            for old in rows.select("WHERE id = ?", number_of(memory_id)):
                return Saved(rows.update(old, draft, "edited", _actor(draft)), "edited")
        raise unknown(memory_id)

    def put_document(self, source: str, source_hash: str, passages: Sequence[str]) -> tuple[int, int]:
        """Makes these the document's passages. Returns how many were added and how many removed."""
        drafts = (Draft(text, "document", source=source, source_hash=source_hash) for text in passages)
        wanted = {draft.text: draft for draft in map(self.cleaned, drafts)}
        with self.writing() as rows:
            present = rows.select("WHERE source = ? AND origin = 'document'", self._scrubbed(source))
            removed = [old for old in present if old.text not in wanted]
            for old in present:
                if (draft := wanted.pop(old.text, None)) is None:
                    rows.delete(old, "removed", "ingest")
                elif old.stale or old.source_hash != source_hash:
                    rows.update(old, draft, "current" if old.stale else None, "ingest")
            for draft in wanted.values():
                rows.insert(draft, "ingest")
        return len(wanted), len(removed)

    def mark(self, source: str, source_hash: str | None) -> None:
        """Tells the memories that rest on `source` what it holds now. None means that it is gone."""
        with self.writing() as rows:
            for memory in rows.select("WHERE source = ?", source):
                rows.mark(memory, source_hash, PROGRAM)

    def forget(self, ids: Sequence[str]) -> int:
        """Leaves no wording in the file, the audit trail's included, and no vector beside it."""
        numbers = json.dumps([number_of(memory_id) for memory_id in ids])
        among = "IN (SELECT value FROM json_each(?))"
        with self.writing() as rows:
            found = rows.select(f"WHERE id {among}", numbers)
            for memory in found:
                rows.delete(memory, "forgotten", "user")
            rows.db.execute(f"UPDATE audit SET old_text = '' WHERE memory {among}", [numbers])
            audited = rows.db.execute(f"SELECT id FROM audit WHERE memory {among}", [numbers])
            revisions = [revision for (revision,) in audited]
        for path in self.path.parent.glob(f"{self.path.stem}.*.vectors"):
            SqliteVectors(path, "").remove(revisions)
        return len(found)

    def history(self, memory_id: str | None = None) -> list[Change]:
        if not self.path.exists():
            return []
        sql = "SELECT ? || memory, at, action, actor, old_text FROM audit"
        with self.reading() as rows:
            if memory_id is None:
                found = rows.db.execute(f"{sql} ORDER BY id", [PREFIXES[self.scope]])
            else:
                values = (PREFIXES[self.scope], number_of(memory_id))
                found = rows.db.execute(f"{sql} WHERE memory = ? ORDER BY id", values)
            return [Change(*row) for row in found]

    def answer_to(self, question: str) -> Memory | None:
        gist = gist_of(Draft("", question=self._scrubbed(question)))
        return next(iter(self.select("WHERE gist = ?", gist)), None)

    def vectors(self, rows: Rows, model: str) -> VectorStore:
        """Each model has its own file, so that going back to one costs nothing."""
        name = hashlib.sha256(model.encode()).hexdigest()[:12]
        identity = rows.db.execute("SELECT id FROM identity").get
        return SqliteVectors(self.path.with_suffix(f".{name}.vectors"), f"{model} {identity}")

    def cleaned(self, draft: Draft) -> Draft:
        """The draft as it would be stored."""
        if len(draft.text) > MAX_CHARACTERS:
            raise BadMemory(
                f"A memory holds up to {MAX_CHARACTERS:,} characters, and this has {len(draft.text):,}. "
                "Save one fact at a time, or put it in a file for `agent-tui memory ingest`."
            )
        if not self._scrubbed(draft.text):
            raise BadMemory("There is no text to remember.")
        text, source, question = map(self._scrubbed, (draft.text, draft.source, draft.question))
        return replace(draft, text=text, source=source, question=question)

    def _scrubbed(self, text: str) -> str:
        storable = text.encode(errors="replace").decode().replace("\0", "").replace("\r\n", "\n")
        return self._scrub(storable.strip())

    def _expire(self, rows: Rows) -> None:
        if rows.select("WHERE expires <= ? LIMIT 1", time.time()):
            with transaction(rows.db):
                for memory in rows.select("WHERE expires <= ?", time.time()):
                    rows.delete(memory, "expired", PROGRAM)


def unknown(memory_id: str) -> BadMemory:
    return BadMemory(f"There is no memory {memory_id[:40]!r} here. `agent-tui memory list` shows the ids.")


def draft_of(memory: Memory) -> Draft:
    return Draft(**{field.name: getattr(memory, field.name) for field in fields(Draft)})


def _merged(old: Memory, new: Draft) -> Draft:
    """The wording stays, and a repetition never shortens a memory's life."""
    expires = max(old.expires, new.expires) if old.expires and new.expires else None
    kept = replace(draft_of(old), expires=expires)
    return replace(kept, source=new.source, source_hash=new.source_hash) if new.source else kept


def _actor(draft: Draft) -> str:
    who = "agent" if draft.origin == "agent" else "user"
    return f"{who} in session {draft.session}" if draft.session else who
