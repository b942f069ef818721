"""Filters the index for one caller. Every query uses a view, so no hidden file is ever named."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from ..files.handle import Files
from .builder import importance
from .cache import Cache, Entry
from .sources import Source, may_show, read_source


def names_by_content(entries: Mapping[str, Entry], under: str) -> dict[int, list[str]]:
    """Groups file names by content id.

    `under` limits them to a file or folder, named as by `Files.locate`.
    """
    names: dict[int, list[str]] = {}
    folder = "" if under == "." else f"{under}/"
    for name, (_, content) in entries.items():
        if content and (name.startswith(folder) or name == under):
            names.setdefault(content, []).append(name)
    return names


class IndexView:
    """The part of the index that one file handle may read."""

    def __init__(self, cache: Cache, names: Mapping[int, list[str]], files: Files) -> None:
        self.cache = cache
        self.names = names  # by content; rules may have changed since they were indexed
        self._files = files
        self._verdicts: dict[str, bool] = {}
        self._sources: dict[str, Source | None] = {}

    @cached_property
    def generated(self) -> set[int]:
        return self.cache.generated()

    def may_show(self, name: str) -> bool:
        if name not in self._verdicts:
            self._verdicts[name] = may_show(self._files, name)
        return self._verdicts[name]

    def ranked(self, contents: Iterable[int]) -> list[tuple[str, int]]:
        """The files with these contents, the more important first. Ask `may_show` before naming one."""
        files = ((name, content) for content in set(contents) for name in self.names.get(content, ()))
        return sorted(files, key=lambda file: (file[1] in self.generated, importance(file[0])))

    def shown(self, contents: Iterable[int]) -> Iterator[tuple[str, int]]:
        return (file for file in self.ranked(contents) if self.may_show(file[0]))

    def source(self, name: str) -> Source | None:
        if name not in self._sources:
            self._sources[name] = self.read(name)
        return self._sources[name]

    def read(self, name: str) -> Source | None:
        """Reads a source file if the caller may see it. Unlike `source`, it caches nothing."""
        return read_source(self._files.workspace, name) if self.may_show(name) else None
