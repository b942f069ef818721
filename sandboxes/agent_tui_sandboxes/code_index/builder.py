"""Brings the cache up to date with the workspace. All of this blocks, and runs on the index's one thread."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import islice

from ..errors import SandboxError
from ..files.handle import Files
from .cache import Cache, Entry, Parsed
from .extraction import extract
from .facts import NO_FACTS
from .parsers import MAX_WORKERS, ParserPool
from .scanner import UNSETTLED, Scanner
from .sources import read_source

MAX_FILES = 50_000
_PARSED_IN_PROCESS = 20
_BATCH = 100
_AHEAD = 64  # files handed out beyond the one that is awaited
_SECONDARY = re.compile(
    r"(?:^|/)(?:tests?|__tests__|specs?|testdata|fixtures|examples?|benchmarks?|vendor|third_party|dist)/"
    r"|(?:^|/)(?:test_[^/]*|conftest\.py)$|(?:[._](?:test|spec)|Tests?)\.\w+$"
)


@lru_cache(MAX_FILES)
def importance(name: str) -> tuple[bool, int, str]:
    """A sort key: a project's own code before its tests and what it has copied, and shallow before deep."""
    return is_secondary(name), name.count("/"), name


def is_secondary(name: str) -> bool:
    return bool(_SECONDARY.search(name))


class Builder:
    def __init__(self, files: Files, cache: Cache, parsers: ParserPool) -> None:
        self.entries: dict[str, Entry] = {}  # replaced and never changed, so that other threads can read it
        self.total = 0  # of the files found, which `entries` catches up with
        self.is_stopped = False
        self._workspace = files.workspace
        self._is_hidden = files.is_hidden
        self._cache = cache
        self._parsers = parsers
        self._scanner = Scanner(files.workspace, self.check)
        self._hidden: list[str] = []
        self._is_loaded = False
        self._is_complete = False

    def refresh(self) -> None:
        if not self._scanner.notice_changes() and self._is_complete and not self._any_opened():
            return
        self._is_complete = False
        stamps = dict(islice(self._scanner.stamps(), MAX_FILES))
        self.total = len(stamps)
        if stamps or self.entries:
            self._catch_up(stamps)
        self._is_complete = True

    def forget(self) -> None:
        self._cache.discard()
        self.entries = {}
        self._is_loaded = self._is_complete = False

    def check(self) -> None:
        if self.is_stopped:
            raise SandboxError("The code index is closed.")

    def close(self) -> None:
        self._scanner.close()
        self._cache.close()

    def _any_opened(self) -> bool:
        return not all(self._is_hidden(self._workspace.root / name) for name in self._hidden)

    def _catch_up(self, stamps: dict[str, str]) -> None:
        root = self._workspace.root
        known = self.entries
        if not self._is_loaded:
            self._cache.prune()
            known = self._cache.files(root)
            self._is_loaded = True
        self.entries = {name: it for name, it in known.items() if UNSETTLED != it.stamp == stamps.get(name)}
        if outdated := known.keys() - self.entries.keys():
            self._cache.set_files(root, {}, gone=outdated)
        self._hidden = []
        names = sorted(stamps.keys() - self.entries.keys(), key=importance)
        try:
            # On a busy machine the workers are slow to start, and the first request's map would be empty.
            self._index(names[:_PARSED_IN_PROCESS], stamps, apart=False)
            self._index(names[_PARSED_IN_PROCESS:], stamps, apart=True)
        finally:
            self._parsers.rest()

    def _index(self, names: Sequence[str], stamps: dict[str, str], apart: bool) -> None:
        results = _map_in_threads(lambda name: self._study(name, apart), names, MAX_WORKERS if apart else 1)
        while batch := list(islice(results, _BATCH)):
            added = iter(self._cache.add([it for _, it in batch if isinstance(it, Parsed)]))
            contents = {name: next(added) if isinstance(it, Parsed) else it for name, it in batch}
            hidden = set(self._hidden)
            entries = {name: Entry(stamps[name], it) for name, it in contents.items() if name not in hidden}
            self._cache.set_files(self._workspace.root, entries)
            self.entries = self.entries | entries

    def _study(self, name: str, apart: bool) -> Parsed | int | None:
        """A file's facts, or its content's number if that is in the cache already."""
        self.check()
        if self._is_hidden(self._workspace.root / name):
            self._hidden.append(name)
            return None
        source = read_source(self._workspace, name)
        if source is None:
            return None
        digest = source.digest
        if content := self._cache.content_of(digest):
            return content
        return Parsed(digest, source.is_generated, self._parsers.run(extract, source, apart) or NO_FACTS)


def _map_in_threads(
    study: Callable[[str], Parsed | int | None], names: Sequence[str], threads: int
) -> Iterator[tuple[str, Parsed | int | None]]:
    with ThreadPoolExecutor(threads, "code-parser") as pool:
        waiting: deque[tuple[str, Future[Parsed | int | None]]] = deque()
        for number, name in enumerate(names, 1):
            waiting.append((name, pool.submit(study, name)))
            while len(waiting) > (_AHEAD if number < len(names) else 0):
                oldest, future = waiting.popleft()
                yield oldest, future.result()
