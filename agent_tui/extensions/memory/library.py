"""Saves and searches memories, with the embedder that the settings choose or by keywords alone."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from agent_tui.config.settings import Settings
from agent_tui.core.budgets import Budgets
from agent_tui.core.extension import Parts
from agent_tui.core.halt import Halt
from agent_tui.core.signals import Progress
from agent_tui.models import catalog, providers
from agent_tui.models.client import ModelProcess
from agent_tui.models.embeddings.protocol import Embedder, EmbedderUnavailable
from agent_tui.models.embeddings.provider import ProviderEmbedder
from agent_tui.models.protocol import Reply
from agent_tui_sandboxes.secrets.redaction import MARK, Redactor
from agent_tui_sandboxes.util import clock
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.events import SideCall
from agent_tui_sessions.memory.collection import draft_of
from agent_tui_sessions.memory.layout import project_key
from agent_tui_sessions.memory.memories import BATCH, Memories, embed_missing, needs_embeddings
from agent_tui_sessions.memory.records import Draft, Memory, Saved, Scope, is_url
from agent_tui_sessions.memory.redaction import without_passwords, without_personal_data
from agent_tui_sessions.memory.search import Hit, QueryVector, search
from agent_tui_sessions.records import Charge
from agent_tui_sessions.store import Store

from ..embeddings import local_embedder
from .sources import file_hash, with_files_checked

SEARCH_SECONDS = 120  # how long a search waits for the model's download and for the index
RECALL_SECONDS = 5  # how long a turn waits for a model that is starting
SIMILAR = 0.75  # the score from which two memories are likely to be about the same thing
_QUERY_CHARACTERS = 2000


@dataclass(frozen=True)
class SearchResult:
    """The memories that match a query, best first."""

    hits: list[Hit]
    caveat: str = ""  # why embeddings were not used, or not for every memory


class MemoryLibrary:
    """What sessions and commands use to save, search and recall. It embeds memories in the background."""

    def __init__(
        self,
        memories: Memories,
        embedder: Embedder | None,
        root: Path,
        on_progress: Callable[[str], None],
        on_notice: Callable[[str], None],
    ) -> None:
        self.memories = memories
        self.root = root
        self._embedder = embedder
        self._on_progress = on_progress
        self._on_notice = on_notice
        self._index_task: asyncio.Task[str] | None = None

    async def save(self, draft: Draft, scope: Scope, replaces: str = "") -> Saved:
        """Adds or replaces a memory, without embedding it. Its source may be a path relative to the root."""
        collection = self.memories.collection_of(replaces) if replaces else self.memories.collection(scope)
        if draft.source and not is_url(draft.source):
            draft = replace(draft, source=self.source_name(self.root / draft.source, collection.scope))
        if replaces:
            return await asyncio.to_thread(collection.edit, replaces, draft)
        return await asyncio.to_thread(collection.add, draft)

    async def reword(self, memory: Memory, text: str, expires: float | None) -> Saved:
        """Saves the user's edit. That also confirms the memory against its source as it is now."""
        is_file = memory.source and not is_url(memory.source)
        source_hash = await asyncio.to_thread(file_hash, self.root / memory.source) if is_file else ""
        draft = replace(
            draft_of(memory),
            text=text,
            origin=memory.origin if memory.question else "user",
            session="",
            source="" if source_hash is None else memory.source,
            source_hash=source_hash or ("" if memory.stale else memory.source_hash),
            expires=expires,
        )
        return await self.save(draft, memory.scope, replaces=memory.id)

    def source_name(self, path: Path, scope: Scope) -> str:
        """The path to store as a memory's source.

        Relative for a project's own files, so that the project can be moved.
        """
        is_own = scope == "project" and path.is_relative_to(self.root)
        return str(path.relative_to(self.root) if is_own else path)

    async def newest(self, limit: int = -1) -> list[Memory]:
        return await self._checked(await asyncio.to_thread(self.memories.newest, limit))

    async def search(self, query: str, limit: int, seconds: float | None = SEARCH_SECONDS) -> SearchResult:
        if await asyncio.to_thread(self.memories.is_empty):
            return SearchResult([])
        query_vector, caveat = await self._embed_query(query, seconds, seconds)
        return SearchResult(await self._search(query, limit, query_vector), caveat)

    async def recall(self, message: str, limit: int) -> list[Memory]:
        """The memories that are clearly relevant to a message. Does not wait for a download or indexing."""
        query_vector = None
        embedder = self._embedder
        if embedder is not None and await asyncio.to_thread(needs_embeddings, self.memories, embedder.name):
            if embedder.is_ready:
                query_vector, _ = await self._embed_query(message, RECALL_SECONDS, RECALL_SECONDS / 5)
            if query_vector is None:
                self._start_indexing()
        hits = await self._search(message, limit * 3, query_vector)
        return [hit.memory for hit in hits if hit.matters][:limit]

    async def similar(self, memory: Memory) -> list[Memory]:
        """The other memories that this one may repeat or contradict."""
        found = await self.search(memory.text, 4, RECALL_SECONDS)
        return [hit.memory for hit in found.hits if hit.memory.id != memory.id and hit.score >= SIMILAR][:2]

    async def index(self) -> None:
        """Embeds every memory that has no vector yet, however long that takes."""
        if self._embedder:
            await self._start_indexing()

    async def close(self) -> None:
        if self._index_task:
            self._index_task.cancel()
            await asyncio.gather(self._index_task, return_exceptions=True)
        if self._embedder:
            await self._embedder.close()

    async def _embed_query(
        self, query: str, seconds: float | None, seconds_for_index: float | None
    ) -> tuple[QueryVector | None, str]:
        if self._embedder is None:
            return None, 'Searched by words alone, as `embedder` is "lexical".'
        try:
            async with clock.timeout(seconds):
                (vector,) = await self._embedder.embed([self.memories.scrub(_ends(query))])
        except TimeoutError:
            return None, "Searched by words alone, as the embedding model is not ready yet."
        except EmbedderUnavailable as error:
            return None, self._fall_back_to_words(error)
        query_vector = QueryVector(self._embedder.name, vector)
        done, _ = await asyncio.wait([self._start_indexing()], timeout=seconds_for_index)
        return query_vector, done.pop().result() if done else "Some memories are still being indexed."

    def _start_indexing(self) -> "asyncio.Task[str]":
        if self._index_task is None or self._index_task.done():
            self._index_task = asyncio.create_task(self._embed_missing())
        return self._index_task

    async def _embed_missing(self) -> str:
        assert self._embedder
        shown = False

        def show(done: int, total: int) -> None:
            nonlocal shown
            if total > BATCH:
                shown = True
                self._on_progress(f"Indexing memories: {done:,} of {total:,}")

        try:
            await embed_missing(self.memories, self._embedder.name, self._embedder.embed, show)
        except (EmbedderUnavailable, StoreError) as error:
            return self._fall_back_to_words(error)
        finally:
            if shown:
                self._on_progress("")
        return ""

    def _fall_back_to_words(self, error: Exception) -> str:
        caveat = f"Memory is searched by words alone for now. {error}"
        self._on_notice(caveat)
        return caveat

    async def _search(self, query: str, limit: int, query_vector: QueryVector | None) -> list[Hit]:
        hits = await asyncio.to_thread(search, self.memories, _ends(query), limit, query_vector)
        checked = await self._checked([hit.memory for hit in hits])
        return [replace(hit, memory=memory) for hit, memory in zip(hits, checked, strict=True)]

    async def _checked(self, found: Sequence[Memory]) -> list[Memory]:
        return await asyncio.to_thread(with_files_checked, self.memories, self.root, found)


def _ends(text: str) -> str:
    """The start and end of a long text. Around a pasted log or file, that is where the request is."""
    half = _QUERY_CHARACTERS // 2
    return text if len(text) <= _QUERY_CHARACTERS else f"{text[:half]} {text[-half:]}"


class EmbeddingBudget:
    """Applies the cost limits to a provider's embedder, and logs each of its calls."""

    def __init__(self, settings: Settings, budgets: Budgets, log: Callable[[SideCall], object]) -> None:
        name = settings.embedder
        self._info = catalog.lookup(name, settings.prices.get(name), api_base=embedder_api_base(settings))
        self._has_cost_limit = settings.max_cost is not None
        self._budgets = budgets
        self._log = log

    @asynccontextmanager
    async def reserve(self, tokens: int) -> AsyncIterator[None]:
        if self._has_cost_limit and self._info.price is None:
            raise EmbedderUnavailable(f"--max-cost needs the price of {self._info.name}. Add it to `prices`.")
        try:
            async with self._budgets.reserve(self._info, tokens):
                yield
        except Halt as halt:
            raise EmbedderUnavailable(str(halt)) from halt

    def charge(self, reply: Reply, seconds: float) -> None:
        charge = Charge(usage=reply.usage, cost_usd=self._info.cost(reply.usage), estimated=reply.estimated)
        self._log(SideCall(purpose="embedding", model=self._info.name, charge=charge, seconds=seconds))


def open_memories(settings: Settings, store: Store, project_folder: Path, redactor: Redactor) -> Memories:
    def scrub(text: str) -> str:
        text = without_passwords(redactor.redact(text), MARK)
        return without_personal_data(text) if settings.scrub_personal_data else text

    return Memories(store, settings.profile, project_key(project_folder), scrub)


def choose_embedder(
    settings: Settings,
    local: Embedder,
    budgets: Budgets,
    log: Callable[[SideCall], object],
    process: ModelProcess | None = None,
) -> Embedder | None:
    if settings.embedder in ("local", "lexical"):
        return local if settings.embedder == "local" else None
    return ProviderEmbedder(
        settings.embedder, embedder_api_base(settings), EmbeddingBudget(settings, budgets, log), process
    )


def session_library(parts: Parts, on_notice: Callable[[str], None]) -> MemoryLibrary:
    settings, journal = parts.config.settings, parts.journal
    process = parts.model if isinstance(parts.model, ModelProcess) else None  # the demo's cannot embed
    return MemoryLibrary(
        open_memories(settings, journal.store, parts.folder, parts.tool_env.redactor),
        choose_embedder(settings, local_embedder(parts), parts.budgets, journal.append, process),
        parts.tool_env.workspace.root,
        on_progress=lambda text: parts.bus.publish(Progress(text)),
        on_notice=on_notice,
    )


def embedder_api_base(settings: Settings) -> str | None:
    """The embedder's endpoint: `api_base` if it has the model's provider, so no other key goes there."""
    is_shared = settings.model and providers.split(settings.model)[0] == providers.split(settings.embedder)[0]
    return settings.api_base if is_shared else None
