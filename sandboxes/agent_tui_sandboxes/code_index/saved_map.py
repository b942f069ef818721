"""The repository map as text, and the copy of it that lets a session start without opening the index.

This module is imported at launch, so it imports no parser and no database.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..files.handle import Files
from ..files.walk import Walk
from .languages import may_be_code
from .sources import may_show, read_source

SMALL_FILES = 100
_SMALL_BYTES = 150_000  # about 50 ms of parsing
_SMALL_FOLDERS = 100
_MAX_MISSES = 50  # definitions that do not fit, before the map counts as full
_MIN_SHARE_LEFT = 0.8
_FILE_NAME = "map.json"

Item = tuple[str, str]  # a path, and `Name` or `function()`


def fit(items: Iterable[Item], max_bytes: int) -> list[Item]:
    """The first items that `render` can show within the budget."""
    chosen: list[Item] = []
    paths: set[str] = set()
    misses = 0
    for path, label in items:
        size = len(f", {label}".encode() if path in paths else f"{path}: {label}\n".encode())
        if size <= max_bytes:
            chosen.append((path, label))
            paths.add(path)
            max_bytes -= size
        elif (misses := misses + 1) > _MAX_MISSES:
            break
    return chosen


def render(items: Iterable[Item]) -> str:
    """A line for each file, `path: Name, function()`, in order of path."""
    labels: dict[str, list[str]] = {}
    for path, label in items:
        labels.setdefault(path, []).append(label)
    return "\n".join(f"{path}: {', '.join(labels[path])}" for path in sorted(labels))


def save_map(folder: Path, items: Iterable[Item]) -> None:
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
        json.dump(list(items), file)
    os.replace(file.name, folder / _FILE_NAME)


def load_map(folder: Path, files: Files, max_bytes: int) -> str:
    """The saved map, without what is now deleted or hidden. Empty if too little remains. Blocking."""
    try:
        saved = json.loads((folder / _FILE_NAME).read_bytes())
        items = fit(((str(path), str(label)) for path, label in saved), max_bytes)
    except (OSError, ValueError, TypeError):
        return ""
    sources = {path: read_source(files.workspace, path) for path in dict(items) if may_show(files, path)}
    texts = {path: source.text for path, source in sources.items() if source}
    left = [item for item in items if _still_occurs(item, texts)]
    return render(left) if len(left) >= _MIN_SHARE_LEFT * len(items) else ""


def _still_occurs(item: Item, texts: Mapping[str, bytes]) -> bool:
    path, label = item
    return bool(re.search(re.escape(label.removesuffix("()").encode()) + rb"(?!\w)", texts.get(path, b"")))


def is_small(files: Files) -> bool:
    """Whether the workspace has so little code that a request can wait for it to be indexed. Blocking."""
    folders = count = size = 0

    def count_folder() -> None:
        nonlocal folders
        folders += 1
        if folders > _SMALL_FOLDERS:
            raise TimeoutError

    with suppress(OSError):
        for root in files.workspace.roots:
            for path in Walk(files.workspace, root, count_folder).paths(regular_only=True):
                if may_be_code(os.path.basename(path)):
                    count, size = count + 1, size + os.lstat(path).st_size
                if count > SMALL_FILES or size > _SMALL_BYTES:
                    return False
        return True
    return False
