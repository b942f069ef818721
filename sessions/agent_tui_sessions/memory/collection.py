"""One shelf of memories: a project's, or the user-wide ones. Every method blocks."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields, replace
from typing import Any

from .records import MAX_CHARACTERS, BadMemory, Change, Draft, Memory, Saved, Scope
from .rows import PREFIXES, Rows, gist_of, number_of, sql_in

PROGRAM = "agent-tui"  # the actor of changes that no one asked for


class MemoryCollection(ABC):
    def __init__(self, project: str | None, scrub: Callable[[str], str]) -> None:
        """The shelf is made by the first memory. All text passes through `scrub` on its way in."""
        self.scope: Scope = "project" if project else "user"
        self._scrub = scrub

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def opened(self) -> AbstractContextManager[Rows]: ...

    @abstractmethod
    def drop_vectors(self, revisions: Sequence[int]) -> None:
        """Those of every model."""

    @contextmanager
    def reading(self) -> Iterator[Rows]:
        with self.opened() as rows:
            self._expire(rows)
            yield rows

    @contextmanager
    def writing(self) -> Iterator[Rows]:
        with self.reading() as rows, rows.transaction():
            yield rows

    def select(self, clause: str = "ORDER BY id", *values: Any) -> list[Memory]:
        if not self.exists():
            return []
        with self.reading() as rows:
            return rows.select(clause, *values)

    def verified_count(self) -> int:
        """Raises if the shelf is damaged."""
        if not self.exists():
            return 0
        with self.reading() as rows:
            rows.check()
            return rows.count()

    def get(self, memory_id: str) -> Memory:
        for memory in self.select("WHERE id = ?", number_of(memory_id)):
            return memory
        raise unknown_memory(memory_id)

    def add(self, draft: Draft) -> Saved:
        """A near-duplicate merges with the memory that is there. A new answer replaces the old one."""
        draft = self.cleaned(draft)
        with self.writing() as rows:
            for old in rows.select("WHERE gist = ? ORDER BY id", gist_of(draft)):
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
        raise unknown_memory(memory_id)

    def put_document(self, source: str, source_hash: str, passages: Sequence[str]) -> tuple[int, int]:
        """Makes these the document's passages. Returns how many were added and how many removed."""
        drafts = (Draft(text, "document", source=source, source_hash=source_hash) for text in passages)
        wanted = {draft.text: draft for draft in map(self.cleaned, drafts)}
        with self.writing() as rows:
            present = rows.select(
                "WHERE source = ? AND origin = 'document' ORDER BY id", self._scrubbed(source)
            )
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
        """Leaves no wording, the audit trail's included, and no vector."""
        chosen = sql_in(map(number_of, ids))
        with self.writing() as rows:
            found = rows.select(f"WHERE id {chosen}")
            for memory in found:
                rows.delete(memory, "forgotten", "user")
            audited = rows.run(f"UPDATE audit SET old_text = '' WHERE memory {chosen} RETURNING id")
        self.drop_vectors([revision for (revision,) in audited])
        return len(found)

    def take_over(self, other: "MemoryCollection") -> int:
        """Moves another shelf's memories here, with their dates and audit trail. Returns how many."""
        memories, changes = other.select(), other.history()
        if not memories:
            return 0
        trails: dict[str, list[Change]] = defaultdict(list)
        for change in changes:
            trails[change.memory].append(change)
        with self.writing() as rows:
            for memory in memories:
                draft = draft_of(memory)
                same = "WHERE gist = ? AND text = ? AND source = ?"
                if not rows.select(same, gist_of(draft), draft.text, draft.source):
                    rows.backdate(rows.insert(draft, "adopt"), memory, trails[memory.id])
        return other.forget([memory.id for memory in memories])

    def history(self, memory_id: str | None = None) -> list[Change]:
        if not self.exists():
            return []
        only = "" if memory_id is None else f"WHERE memory = {number_of(memory_id)}"
        with self.reading() as rows:
            found = rows.run(f"SELECT memory, at, action, actor, old_text FROM audit {only} ORDER BY id")
        return [Change(f"{PREFIXES[self.scope]}{number}", *rest) for number, *rest in found]

    def answer_to(self, question: str) -> Memory | None:
        gist = gist_of(Draft("", question=self._scrubbed(question)))
        return next(iter(self.select("WHERE gist = ? ORDER BY id", gist)), None)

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
            with rows.transaction():
                for memory in rows.select("WHERE expires <= ?", time.time()):
                    rows.delete(memory, "expired", PROGRAM)


def unknown_memory(memory_id: str) -> BadMemory:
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
