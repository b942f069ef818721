"""Memory in the loop: two tools, recall at each message, and the user's decisions."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from agent_tui.core.extension import Extension, Parts
from agent_tui.core.signals import Notice
from agent_tui.util.text import clip, one_line
from agent_tui_sessions.errors import SessionError, StoreError
from agent_tui_sessions.events import ApprovalRequested, Decided, Event, Note, UserMessage
from agent_tui_sessions.memory.layout import project_key
from agent_tui_sessions.memory.records import Draft, Memory
from agent_tui_sessions.records import Answer
from agent_tui_tools.base import ToolError

from ..embeddings import close_local_embedder
from .tools import Fact, Knowledge, QueryKnowledge, SaveKnowledge

if TYPE_CHECKING:
    from .library import MemoryLibrary

_ANSWER = "\nAnswer: "
_REPLY_CHARACTERS = 3000


def lesson_of(request: ApprovalRequested, answer: Answer, task: str, session: str) -> Draft | None:
    reason = answer.reason.strip()
    if request.tool == "ask_user":
        # A reply that had to be cut must not stand in for the whole one later.
        question = request.text if len(reason) <= _REPLY_CHARACTERS else ""
        text = f"Question: {one_line(request.text, 600)}{_ANSWER}{clip(reason, _REPLY_CHARACTERS)}"
        return Draft(text, "answer", session, question=question) if answer.approved and reason else None
    if request.tool == "propose_plan":
        correction = clip(
            "\n".join([reason, *_edits(request.arguments, answer.arguments)]).strip(), _REPLY_CHARACTERS
        )
        text = f"The user corrected the plan for “{one_line(task, 160)}”: {correction}"
        return Draft(text, "correction", session) if correction else None
    if answer.approved or not reason:
        return None
    call = f"{request.tool} `{one_line(request.title, 160)}`"
    text = f"The user rejected {call}: {clip(reason, _REPLY_CHARACTERS)}"
    return Draft(text, "rejection", session)


def reply_in(memory: Memory) -> str:
    """The user may have reworded the memory since, and then all of it is the reply."""
    return memory.text.partition(_ANSWER)[2] or memory.text


def _edits(proposed: str, edited: str | None) -> list[str]:
    try:
        before, after = (
            list(_lines(json.loads(text, strict=False))) for text in (proposed, edited or proposed)
        )
    except ValueError:
        return []
    edits = [f"Added: {line}" for line in after if line not in before]
    edits += [f"Dropped: {line}" for line in before if line not in after]
    return edits if edits or before == after else [f"New order: {'; '.join(after)}"]


def _lines(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from filter(None, map(str.strip, value.splitlines()))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lines(item)


# Memory's place in the loop: two tools, recall at each message, and the user's decisions.
#
# Until something is remembered, this opens no file and imports little else.


class MemoryExtension(Extension, Knowledge):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        parts.tool_env.registry.add(SaveKnowledge)
        parts.tool_env.registry.add(QueryKnowledge)
        self._told: set[str] = set()
        # A sub-agent's requests are put to the user through its parent's log.
        if parts.parent is None:
            parts.journal.listeners.append(self._hear)

    @cached_property
    def library(self) -> "MemoryLibrary":
        return self._main.library if self.parts.parent else self._open()

    @property
    def has_read_untrusted(self) -> bool:
        return self.parts.journal.state.untrusted or self._main.parts.journal.state.untrusted

    async def on_message(self, message: UserMessage) -> None:
        if not self.settings.recall or self._is_empty():
            return
        from . import recall

        try:
            found = await self.library.recall(message.text, self.settings.recall)
        except StoreError as error:
            self._tell(f"Nothing was recalled. {error}")
            return
        if fresh := recall.not_in_context(found, self.parts.journal):
            self.parts.journal.append(Note(topic=recall.TOPIC, text=recall.note(fresh)))

    def known_answer(self, question: str) -> str | None:
        """What the user last replied to this question in this project, however it was punctuated."""
        if self._is_empty():
            return None

        try:
            memory = self.library.memories.project.answer_to(question)
        except StoreError:
            return None
        return reply_in(memory) if memory else None

    async def text_of(self, memory_id: str) -> str:
        with _as_tool_error():
            return (await asyncio.to_thread(self.library.memories.get, memory_id)).text

    async def save(self, fact: Fact) -> str:
        from agent_tui_sessions.memory.records import Draft, expiry

        from .recall import saved_for_model

        expires = expiry(fact.days)
        draft = Draft(fact.text, "agent", self.parts.journal.id, fact.source, fact.source_hash, expires)
        with _as_tool_error():
            saved = await self.library.save(draft, "user" if fact.user_wide else "project", fact.replaces)
            return saved_for_model(saved, await self.library.similar(saved.memory))

    async def query(self, query: str, limit: int) -> str:
        from .recall import found_for_model

        with _as_tool_error():
            return found_for_model(await self.library.search(query, limit))

    async def close(self) -> None:
        if self.parts.parent is None and "library" in vars(self):
            await self.library.close()
        await close_local_embedder(self.parts)

    @property
    def _main(self) -> "MemoryExtension":
        others = self.parts.parent.extensions if self.parts.parent else []
        return next((other for other in others if isinstance(other, MemoryExtension)), self)

    def _open(self) -> "MemoryLibrary":
        from .library import session_library

        return session_library(self.parts, self._tell)

    def _is_empty(self) -> bool:
        store = self.parts.journal.store
        profile = self.settings.profile
        return not any(store.has_shelf(profile, it) for it in (project_key(self.parts.folder), None))

    def _hear(self, event: Event) -> None:
        if not (isinstance(event, Decided) and event.by == "user" and event.request and event.answer):
            return

        journal = self.parts.journal
        request = journal.state.log[event.request - 1]
        task = journal.state.turn.text if journal.state.turn else ""
        if isinstance(request, ApprovalRequested) and (
            draft := lesson_of(request, event.answer, task, journal.id)
        ):
            # One small commit, like the event's own, so that the very next call finds it.
            try:
                self.library.memories.project.add(draft)
            except (SessionError, StoreError) as error:
                self._tell(f"Your answer was not remembered. {error}")

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.parts.bus.publish(Notice(text))


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except (SessionError, StoreError) as error:
        raise ToolError(str(error)) from error
