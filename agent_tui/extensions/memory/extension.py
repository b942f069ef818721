"""Memory in a session: the save and query tools, recall at each message, and saving the user's decisions."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from agent_tui.core.extension import Extension, Parts
from agent_tui.core.signals import Notice
from agent_tui_sandboxes.needs import Need
from agent_tui_sessions.errors import SessionError, StoreError
from agent_tui_sessions.events import ApprovalRequested, Decided, Event, Note, UserMessage
from agent_tui_sessions.memory.layout import project_key
from agent_tui_tools.base import Context, Display, Prepared, Result, Tool, ToolError, Traits

from ..embeddings import close_local_embedder

if TYPE_CHECKING:
    from .library import MemoryLibrary


class QueryKnowledge(Tool):
    """Search what earlier sessions and the user have saved about this project, best match first."""

    tool_name = "query_knowledge"
    read_only = True
    on_demand = True
    tool_display = Display(kind="search")
    tool_traits = Traits(contained=True)

    query: str = Field(min_length=1, max_length=2000)
    limit: int = Field(5, ge=1, le=20)

    async def prepare(self, context: Context) -> Prepared:
        return Prepared(" ".join(self.query.split())[:80])

    async def run(self, context: Context, prepared: Prepared) -> Result:
        from .recall import found_for_model

        with _as_tool_error():
            found = await context.service(MemoryExtension).library.search(self.query, self.limit)
        return Result(found_for_model(found))


class SaveKnowledge(Tool):
    """Remember one lasting fact, decision or preference for later sessions, in a sentence that stands alone.
    Not for what the code or its docs already say."""

    tool_name = "save_knowledge"
    read_only = True  # as far as the workspace goes
    on_demand = True
    tool_traits = Traits(contained=True)

    text: str = Field(min_length=1, max_length=4000)
    scope: Literal["project", "user"] = Field("project", description="user: for all of the user's projects")
    source: str = Field("", max_length=2000, description="The file or URL that it rests on")
    expires_in_days: float | None = Field(None, gt=0, le=36500)
    replaces: str = Field("", description="The id of a memory that this corrects, such as m12")

    def runs_in_parallel(self, context: Context) -> bool:
        return False

    async def prepare(self, context: Context) -> Prepared:
        memory = context.service(MemoryExtension)
        old = ""
        if self.replaces:
            with _as_tool_error():
                old = (await asyncio.to_thread(memory.library.memories.get, self.replaces)).text
        is_page = self.source.lower().startswith(("http://", "https://"))
        reasons = {
            "remembering something after reading web content": memory.has_read_untrusted,
            "remembering something for all of your projects": self._is_user_wide(),
            "keeping an address that `memory revalidate` will fetch": is_page,
        }
        needs = [Need("confirm", reason) for reason, applies in reasons.items() if applies]
        source, source_hash = self.source, ""
        if source and not is_page:
            source, source_hash = await self._file(context)
            needs.append(Need("read", source))
        title = " ".join(self.text.split())[:80]
        return Prepared(title, needs, text=self._for_approval(old, source), payload=(source, source_hash))

    async def run(self, context: Context, prepared: Prepared) -> Result:
        from agent_tui_sessions.memory.records import Draft, expiry

        from .recall import saved_for_model

        memory = context.service(MemoryExtension)
        source, source_hash = prepared.payload
        expires = expiry(self.expires_in_days)
        draft = Draft(self.text, "agent", memory.parts.journal.id, source, source_hash, expires)
        with _as_tool_error():
            saved = await memory.library.save(
                draft, "user" if self._is_user_wide() else "project", self.replaces
            )
            return Result(saved_for_model(saved, await memory.library.similar(saved.memory)))

    def _is_user_wide(self) -> bool:
        """Whether to save for all projects. A correction keeps the scope of the memory that it replaces."""
        return self.replaces.startswith("u") if self.replaces else self.scope == "user"

    async def _file(self, context: Context) -> tuple[str, str]:
        for path in (self.source, re.sub(r"(:\d+(-\d+)?|#L\d+)$", "", self.source)):
            if digest := await context.files.fingerprint(path):
                return await context.files.locate(path), digest
        raise ToolError(f"There is no file {self.source}. Give a file or a URL as `source`, or leave it out.")

    def _for_approval(self, old: str, source: str) -> str:
        blocks = {
            f"Remember for {'all of your projects' if self._is_user_wide() else 'this project'}:": self.text,
            "In place of:": old,
            "It rests on:": source,
        }
        return "\n\n".join(f"{heading}\n\n{_fenced(text)}" for heading, text in blocks.items() if text)


def _fenced(text: str) -> str:
    """Quotes text as code. Shown as Markdown, a comment or a link could hide part of what is approved."""
    fence = "`" * (3 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"


class MemoryExtension(Extension):
    """Recalls and saves memories. Until there is one, it opens no file and imports little."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        parts.tool_env.registry.add(SaveKnowledge)
        parts.tool_env.registry.add(QueryKnowledge)
        self._warned: set[str] = set()
        # A sub-agent's requests are put to the user through its parent's log.
        if parts.parent is None:
            parts.journal.listeners.append(self._save_decision)

    @cached_property
    def library(self) -> "MemoryLibrary":
        from .library import session_library

        return self.in_parent.library if self.in_parent else session_library(self.parts, self._warn_once)

    @property
    def has_read_untrusted(self) -> bool:
        """Whether outside content, such as a web page, may have influenced what the model asks for."""
        return self.parts.journal.state.untrusted or (self.parts.parent or self.parts).journal.state.untrusted

    async def on_message(self, message: UserMessage) -> None:
        if not self.settings.recall or self._is_empty():
            return
        from . import recall

        try:
            found = await self.library.recall(message.text, self.settings.recall)
        except StoreError as error:
            self._warn_once(f"Nothing was recalled. {error}")
            return
        if fresh := recall.not_in_context(found, self.parts.journal):
            self.parts.journal.append(Note(topic=recall.TOPIC, text=recall.note(fresh)))

    def known_answer(self, question: str) -> str | None:
        """What the user last replied to this question in this project, however it was punctuated."""
        if self._is_empty():
            return None
        from .decisions import reply_in

        try:
            memory = self.library.memories.project.answer_to(question)
        except StoreError:
            return None
        return reply_in(memory) if memory else None

    async def close(self) -> None:
        if self.parts.parent is None and "library" in vars(self):
            await self.library.close()
        await close_local_embedder(self.parts)

    def _is_empty(self) -> bool:
        store = self.parts.journal.store
        profile = self.settings.profile
        return not any(store.has_shelf(profile, it) for it in (project_key(self.parts.folder), None))

    def _save_decision(self, event: Event) -> None:
        if not (isinstance(event, Decided) and event.by == "user" and event.request and event.answer):
            return
        from .decisions import draft_from_answer

        journal = self.parts.journal
        request = journal.state.log[event.request - 1]
        task = journal.state.turn.text if journal.state.turn else ""
        if isinstance(request, ApprovalRequested) and (
            draft := draft_from_answer(request, event.answer, task, journal.id)
        ):
            # One small commit, like the event's own, so that the very next call finds it.
            try:
                self.library.memories.project.add(draft)
            except (SessionError, StoreError) as error:
                self._warn_once(f"Your answer was not remembered. {error}")

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.parts.bus.publish(Notice(text))


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except (SessionError, StoreError) as error:
        raise ToolError(str(error)) from error
