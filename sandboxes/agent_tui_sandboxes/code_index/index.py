"""The code index: built on a thread of its own, and refreshed before each query."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import apsw

from ..errors import SandboxError
from ..files.handle import Files
from .builder import MAX_FILES, Builder, Paused
from .cache import DAMAGE, Cache, Entry
from .parser_pool import ParserPool
from .passages import add_passages
from .repo_map import ranked_definitions
from .saved_map import is_small, save_map
from .sources import Source
from .view import IndexView, names_by_content

T = TypeVar("T")

WAIT_SECONDS = 20.0
_SAVED_DEFINITIONS = 2000


@dataclass(frozen=True)
class Answer(Generic[T]):
    """The result of a query."""

    found: T
    gap: str  # why the answer may be partial, or empty


class _Grouping(NamedTuple):
    """The last result of `names_by_content`, cached because it takes longer than most queries."""

    entries: dict[str, Entry]
    under: str
    names: dict[int, list[str]]


class CodeIndex:
    """Answers queries about the workspace's code."""

    def __init__(self, files: Files, folder: Path) -> None:
        self.files = files
        self.cache = Cache(folder)
        self._parsers = ParserPool()
        self._builder = Builder(files, self.cache, self._parsers)
        self._thread = ThreadPoolExecutor(1, "code-index")
        self._latest: dict[Callable[[], None], Future[None]] = {}
        self._last_grouping: _Grouping | None = None
        self.has_saved_map = False

    def resume(self) -> None:
        """Builds the index and saves the map in the background, until that is done or `pause` is called."""
        self._builder.is_paused = False
        if not self.has_saved_map:
            self._schedule(self._save_map)

    def pause(self) -> None:
        """From now on, the index is worked on only while a query waits for it."""
        self._builder.is_paused = True

    async def ask(
        self,
        question: Callable[[IndexView], T],
        files: Files | None = None,
        under: str = ".",
        seconds: float | None = None,
        needs_passages: bool = False,
    ) -> Answer[T]:
        """Waits up to `seconds` for the index to be current, then runs `question` on a thread."""

        async def attempt() -> Answer[T]:
            self._builder.waiting_queries += 1
            try:
                gap = await self._catch_up(WAIT_SECONDS if seconds is None else seconds, needs_passages)
            finally:
                self._builder.waiting_queries -= 1
            return Answer(await asyncio.to_thread(lambda: question(self.view(files, under))), gap)

        try:
            try:
                return await attempt()
            except DAMAGE:
                await asyncio.wrap_future(self._thread.submit(self._builder.forget))
                return await attempt()
        except (apsw.Error, OSError) as error:
            raise SandboxError(
                f"The code index in {self.cache.path.parent} failed: {error}. Use grep."
            ) from error

    def view(self, files: Files | None = None, under: str = ".") -> IndexView:
        """A view of the index as it is now, which may be out of date."""
        entries, last = self._builder.entries, self._last_grouping
        if last is None or last.entries is not entries or last.under != under:
            last = self._last_grouping = _Grouping(entries, under, names_by_content(entries, under))
        return IndexView(self.cache, last.names, files or self.files)

    def parse(self, task: Callable[[str, bytes], T], source: Source) -> T | None:
        """Runs a parsing task on one file, whether or not it is in the index. Blocking."""
        return self._parsers.run(task, source)  # a worker is kept, as a long file is seldom edited only once

    async def close(self) -> None:
        if self._builder.is_stopped:
            return
        self._builder.is_stopped = True
        self._parsers.close()
        await asyncio.wrap_future(self._thread.submit(self._builder.close))
        self._thread.shutdown(wait=False)

    async def _catch_up(self, seconds: float, needs_passages: bool) -> str:
        works = [self._builder.refresh, *[self._add_passages] * needs_passages]
        waits = [asyncio.wrap_future(self._schedule(work)) for work in works]
        for wait in waits:
            wait.add_done_callback(
                lambda it: it.cancelled() or it.exception()
            )  # its waiter may have timed out
        done, pending = await asyncio.wait(waits, timeout=seconds)
        for wait in done:
            wait.result()
        count, total = len(self._builder.entries), self._builder.total
        if pending:
            progress = f" ({count:,} of {total:,} files)" if count < total else ""
            return f"the index is still being built{progress}"
        return f"the index holds only {MAX_FILES:,} of the files" if total >= MAX_FILES else ""

    def _schedule(self, work: Callable[[], None]) -> Future[None]:
        """Queues the work, unless the same work is queued and has not started."""
        self._builder.check()
        latest = self._latest.get(work)
        if latest is None or latest.running() or latest.done():
            latest = self._latest[work] = self._thread.submit(self._run_with_repair, work)
        return latest

    def _run_with_repair(self, work: Callable[[], None]) -> None:
        try:
            work()
        except DAMAGE:
            self._builder.forget()
            self._builder.refresh()
            work()

    def _save_map(self) -> None:
        if self.has_saved_map:
            return
        self._builder.refresh()
        view = self.view()
        # A small project's map is always made afresh. A saved one would mislead once it had grown.
        if view.names and self._builder.total < MAX_FILES and not is_small(self.files):
            ranked = ranked_definitions(view, self._stop_if_paused)
            save_map(self.cache.path.parent, islice(ranked, _SAVED_DEFINITIONS))
        self.has_saved_map = True

    def _stop_if_paused(self) -> None:
        """Raises `Paused` if the index is paused or stopped, to end work that no query needs."""
        if self._builder.is_paused or self._builder.is_stopped:
            raise Paused

    def _add_passages(self) -> None:
        add_passages(self.view(), self._builder.check)
