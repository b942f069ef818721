"""The workspace's paths, for `@` completion. Everything here blocks: call it from a thread."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from agent_tui.util.text import visible
from agent_tui_sandboxes.files.lookalikes import fold_name
from agent_tui_sandboxes.workspace import Workspace

MAX_FILES = 200_000
MAX_SECONDS = 5.0  # for listing a folder as large as a whole home
FRESH_SECONDS = 5.0


class FileIndex:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._entries: list[tuple[str, str, str]] | None = None  # path, then it and its name in lower case
        self._listed_at = 0.0

    def refresh(self) -> None:
        """Lists the files again, unless that was done a moment ago. Searches use the old list meanwhile."""
        with self._lock:
            if self._entries is None or time.monotonic() - self._listed_at > FRESH_SECONDS:
                self._entries = _entries(islice(_files(self._workspace), MAX_FILES))
                self._listed_at = time.monotonic()

    def search(self, query: str, limit: int) -> list[str]:
        """Better kinds of match come first, and within a kind the shallower and shorter paths."""
        if self._entries is None:
            self.refresh()
        entries = self._entries or []
        query = fold_name(query).lower().removeprefix("./")
        in_order = _in_order(query)
        kinds = chain(
            (path for path, _, name in entries if name.startswith(query)),
            (path for path, lower, _ in entries if lower.startswith(query)),
            (path for path, _, name in entries if query in name),
            (path for path, lower, _ in entries if query in lower),
            (path for path, _, name in entries if in_order(name)),
            (path for path, lower, _ in entries if in_order(lower)),
        )
        found: dict[str, None] = {}
        for path in kinds:
            if not (path.endswith("/") and path.lower() == query):
                found[path] = None
            if len(found) == limit:
                break
        return list(found)


def _in_order(query: str) -> Callable[[str], object]:
    """Tests for the query's characters in order, without backtracking."""
    return re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, query))).match


def _entries(files: Iterable[str]) -> list[tuple[str, str, str]]:
    paths: set[str] = set()
    for path in files:
        # A name with control characters could not be typed back, and must not reach the terminal.
        if not path.isprintable() and (visible(path) != path or "\n" in path):
            continue
        while path.strip("/") and path not in paths:
            paths.add(path)
            path = path.rstrip("/").rpartition("/")[0] + "/"
    ranked = sorted((path.startswith("."), path.count("/", 0, -1), len(path), path) for path in paths)
    folded = ((path, fold_name(path).lower()) for *_, path in ranked)
    return [(path, lower, lower.rstrip("/").rpartition("/")[2]) for path, lower in folded]


def _files(workspace: Workspace) -> Iterator[str]:
    from agent_tui_sandboxes.files.walk import Walk

    inside = os.path.join(workspace.root, "")
    deadline = time.monotonic() + MAX_SECONDS
    for root in workspace.roots:
        for path in Walk(workspace, root, check_time=lambda: None).paths():
            if time.monotonic() > deadline:
                return
            yield path.removeprefix(inside)
