"""A collection of memories (a project's, or the user-wide one), whatever the database. Blocking."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields, replace
from typing import Any

from . import words
from .records import MAX_CHARACTERS, Action, BadMemory, Change, Draft, Memory, Saved, Scope
from .vectors import VectorStore

PREFIXES: dict[Scope, str] = {"project": "m", "user": "u"}
_COLUMNS = [field.name for field in fields(Memory) if field.name != "scope"]
_OF_A_DRAFT = [field.name for field in fields(Draft)]
PROGRAM = "agent-tui"  # the audit trail's actor for automatic changes


def number_of(memory_id: str) -> int:
    return int(memory_id[1:])


def gist_of(draft: Draft) -> str:
    """The key by which duplicates are found: a later draft with the same key is merged or replaces this."""
    if draft.question:
        return "question " + words.gist(draft.question.rstrip("? "))
    return f"passage {words.gist(draft.text)}" if draft.origin == "document" else words.gist(draft.text)


def sql_in(numbers: Iterable[int]) -> str:
    """An `IN (...)` clause. It includes 0, which no id or revision is, so that it is never empty."""
    return f"IN ({', '.join(f'{number:d}' for number in [0, *numbers])})"


class Rows(ABC):
    """An open connection to one collection's tables, `memories` and `audit`.

    Its writes also update the word index and the audit trail.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    @abstractmethod
    def run(self, sql: str, *values: Any) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Opens a transaction. Those on one collection run one at a time."""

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
        """The embeddings made by this model. They stay usable after the connection is closed."""

    @abstractmethod
    def check(self) -> None:
        """Raises if the collection is damaged, or the database lacks an extension."""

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
        """Overwrites a memory with `draft`, and records `action` in the audit trail.

        Without an `action`, nothing is recorded, and the text must be unchanged.
        """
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
        """Marks a memory stale if its source's hash differs from the first one that was recorded for it."""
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


class MemoryCollection(ABC):
    """Adds, edits and forgets memories. A subclass supplies the database."""

    def __init__(self, project: str | None, scrub: Callable[[str], str]) -> None:
        """Creates nothing on disk until a memory is added. `scrub` redacts all text before it is stored."""
        self.scope: Scope = "project" if project else "user"
        self._scrub = scrub

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def opened(self) -> AbstractContextManager[Rows]: ...

    @abstractmethod
    def drop_vectors(self, revisions: Sequence[int]) -> None:
        """Deletes the embeddings of these revisions, for every model."""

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
        """The number of memories. Raises if the collection is damaged."""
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
        """Saves a draft as a memory.

        A near-duplicate is merged with the existing memory. A new answer to a question replaces the old one.
        """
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
        """Replaces a document's passages with these. Returns how many were added and how many removed."""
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
        """Marks the memories from `source` as stale or current, given its hash now. None means it is gone."""
        with self.writing() as rows:
            for memory in rows.select("WHERE source = ?", source):
                rows.mark(memory, source_hash, PROGRAM)

    def forget(self, ids: Sequence[str]) -> int:
        """Deletes memories with their embeddings, and erases their text from the audit trail."""
        chosen = sql_in(map(number_of, ids))
        with self.writing() as rows:
            found = rows.select(f"WHERE id {chosen}")
            for memory in found:
                rows.delete(memory, "forgotten", "user")
            audited = rows.run(f"UPDATE audit SET old_text = '' WHERE memory {chosen} RETURNING id")
        self.drop_vectors([revision for (revision,) in audited])
        return len(found)

    def take_over(self, other: "MemoryCollection") -> int:
        """Moves another collection's memories here, with their dates and audit trail. Returns how many."""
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
        """The draft with its text redacted, ready to store. Raises `BadMemory` if it is empty or too long."""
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
    """Merges a duplicate into a memory: the old wording, the new source if any, and the later expiry."""
    expires = max(old.expires, new.expires) if old.expires and new.expires else None
    kept = replace(draft_of(old), expires=expires)
    return replace(kept, source=new.source, source_hash=new.source_hash) if new.source else kept


def _actor(draft: Draft) -> str:
    who = "agent" if draft.origin == "agent" else "user"
    return f"{who} in session {draft.session}" if draft.session else who
