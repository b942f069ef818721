"""Lists the files under a folder and under the folders in the workspace that its links lead to."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..workspace import Workspace
from .confinement import outermost_root, resolve
from .walk import Walk


class Entry(NamedTuple):
    path: str  # under the start, perhaps through links
    real: str


class LinkedWalk:
    """A link is resolved and judged, and its target is then walked as any folder, without following links."""

    def __init__(
        self,
        workspace: Workspace,
        start: Path,
        is_hidden: Callable[[Path], bool],
        check_time: Callable[[], None],
    ) -> None:
        self._workspace = workspace
        self._start = start
        self._is_hidden = is_hidden
        self._check_time = check_time
        self._walks = [Walk(workspace, start, check_time)]
        self._ignored_targets = 0

    @property
    def ignored(self) -> int:
        """The files and folders that were passed over."""
        return self._ignored_targets + sum(walk.ignored for walk in self._walks)

    def entries(self, regular_only: bool) -> Iterator[Entry]:
        """What needs no link comes first. With `regular_only`, a link to a file stands for that file."""
        links: deque[Entry] = deque()
        yield from self._under(self._walks[0], Entry(str(self._start), str(self._start)), links)
        followed: set[tuple[str, bool]] = set()
        while links:
            self._check_time()
            link = links.popleft()
            # Once under its own path and once through another link, so that links in a ring come to an end.
            visit = (link.real, link.path == link.real)
            if visit not in followed:
                followed.add(visit)
                yield from self._follow(link, links, regular_only)

    def _under(self, walk: Walk, folder: Entry, others: deque[Entry]) -> Iterator[Entry]:
        """The regular files. Links, pipes and the like are added to `others`."""
        for real, kind in walk.entries():
            entry = Entry(folder.path + real[len(folder.real) :], real)
            if kind == "file":
                yield entry
            else:
                others.append(entry)

    def _follow(self, link: Entry, links: deque[Entry], regular_only: bool) -> Iterator[Entry]:
        target = self._target(link)
        if target and os.path.isdir(target):
            if walk := self._walk_of(target):
                yield from self._under(walk, Entry(link.path, str(target)), links)
        elif not regular_only:
            yield link
        elif target and os.path.isfile(target) and self._walk_of(target):
            yield Entry(link.path, str(target))

    def _target(self, link: Entry) -> Path | None:
        """None for a link that leads outside, into `.git`, to something hidden, or to a folder above it."""
        with suppress(OSError):
            target = resolve(Path(link.real), self._workspace)
            root = outermost_root(target, self._workspace)
            if root and ".git" not in target.relative_to(root).parts:
                is_loop = Path(link.real).is_relative_to(target) or Path(link.path).is_relative_to(target)
                return None if is_loop or self._is_hidden(target) else target
        return None

    def _walk_of(self, target: Path) -> Walk | None:
        """None if the target is ignored, unless the search itself was started in an ignored folder."""
        walk = Walk(self._workspace, target, self._check_time)
        if walk.is_start_ignored and not self._walks[0].is_start_ignored:
            self._ignored_targets += 1
            return None
        self._walks.append(walk)
        return walk
