"""Searches code by its words and by its meaning, and never waits for a whole repository to be embedded.

A search embeds just its best matches by words. The rest is embedded in the background from the first search
on, after which code that shares no word with the question is found too.
"""

import asyncio
import logging
from collections.abc import Sequence
from itertools import islice

from agent_tui.models.embeddings.protocol import Embedder, EmbedderUnavailable
from agent_tui_sandboxes.code_index import passages
from agent_tui_sandboxes.code_index.index import CodeIndex
from agent_tui_sandboxes.code_index.passages import Match, Passage
from agent_tui_sandboxes.code_index.view import IndexView
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sandboxes.util import clock
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.memory.vectors import SqliteVectors

MAX_MATCHES = 8
CANDIDATES = 30  # from each ranking
MAX_EMBEDDED = 20_000
MEANING_SECONDS = 5.0
_NEAREST = 300  # many may lie outside the folder that is searched
_BATCH = 16
_DAMPING = 10  # of reciprocal rank fusion: the lower, the more the first few places count
_WORDS_ONLY = "only words were matched, not meaning. "


class CodeSearch:
    """Ranks passages by keywords and by embeddings, and merges the two rankings."""

    def __init__(self, index: CodeIndex, embedder: Embedder) -> None:
        self._index = index
        self._embedder = embedder
        self._vectors = SqliteVectors(index.cache.sibling("vectors"), embedder.name)
        self._fill_task: asyncio.Task[None] | None = None
        self._failure = ""

    async def search(self, question: str, files: Files, under: str) -> tuple[list[Match], list[str]]:
        """The best passages, and the reasons why the search may be incomplete."""
        answer = await self._index.ask(
            lambda view: (view, passages.search_words(view, question, CANDIDATES)),
            files,
            under,
            needs_passages=True,
        )
        view, by_words = answer.found
        if not view.names:
            return [], [answer.gap]
        by_meaning, gap = await self._by_meaning_if_ready(view, question, by_words)
        if self._fill_task is None or self._fill_task.done():
            self._fill_task = asyncio.create_task(self._fill_in_background())
        best = fused(by_words, by_meaning)[:MAX_MATCHES]
        return await asyncio.to_thread(passages.matches, view, question, best), [answer.gap, gap]

    async def by_meaning(
        self, view: IndexView, question: str, likely: Sequence[Passage], others: int = _NEAREST
    ) -> list[Passage]:
        """Ranks the `likely` passages, and up to `others` already embedded ones, by similarity."""
        (vector,) = await self._embedder.embed([question])
        numbers = [passage.id for passage in likely]
        known = await asyncio.to_thread(self._vectors.similarities, vector, numbers)
        await self._embed(view, [passage for passage in likely if passage.id not in known])

        def rank() -> list[Passage]:
            near = self._vectors.nearest(vector, others) | self._vectors.similarities(vector, numbers)
            return list(
                islice(passages.passages_of(view, sorted(near, key=lambda it: -near[it])), CANDIDATES)
            )

        return await asyncio.to_thread(rank)

    async def fill(self) -> None:
        """Embeds the passages that have no vector yet, those of the more important files first."""
        answer = await self._index.ask(lambda view: (view, self._missing(view)), needs_passages=True)
        view, missing = answer.found
        for start in range(0, len(missing), _BATCH):
            await self._embed(view, missing[start : start + _BATCH])

    async def close(self) -> None:
        if self._fill_task:
            self._fill_task.cancel()
            await asyncio.gather(self._fill_task, return_exceptions=True)

    async def _by_meaning_if_ready(
        self, view: IndexView, question: str, likely: Sequence[Passage]
    ) -> tuple[list[Passage], str]:
        if not self._embedder.is_ready:
            return [], _WORDS_ONLY + (self._failure or "The embedding model has not been downloaded yet")
        try:
            return await clock.wait_for(self.by_meaning(view, question, likely), MEANING_SECONDS), ""
        except TimeoutError:
            return [], _WORDS_ONLY + "The embedding model did not answer in time"
        except (EmbedderUnavailable, StoreError) as error:
            return [], _WORDS_ONLY + str(error).rstrip(".")

    async def _fill_in_background(self) -> None:
        try:
            await self.fill()
        except (EmbedderUnavailable, StoreError, SandboxError) as error:
            self._failure = str(error).rstrip(".")
        except Exception:
            logging.getLogger(__name__).exception("Embedding the code failed")

    def _missing(self, view: IndexView) -> list[Passage]:
        embedded = self._vectors.ids()
        stored = passages.stored_passages(view)
        self._vectors.remove(embedded - {passage.id for passage in stored})
        places = {content: place for place, (_, content) in enumerate(view.ranked(view.names))}
        current = sorted((it for it in stored if it.content in places), key=lambda it: places[it.content])
        return [passage for passage in current[:MAX_EMBEDDED] if passage.id not in embedded]

    async def _embed(self, view: IndexView, batch: Sequence[Passage]) -> None:
        if texts := await asyncio.to_thread(passages.summaries, view, batch):
            vectors = await self._embedder.embed(list(texts.values()))
            await asyncio.to_thread(self._vectors.add, dict(zip(texts, vectors, strict=True)))


def fused(*rankings: Sequence[Passage]) -> list[Passage]:
    """Merges rankings by reciprocal rank fusion."""
    scores: dict[Passage, float] = {}
    for ranking in rankings:
        for place, passage in enumerate(ranking, 1):
            scores[passage] = scores.get(passage, 0) + 1 / (_DAMPING + place)
    return sorted(scores, key=lambda passage: -scores[passage])
