"""Tells which paths have changed, so that a scan need not look at every file."""

import sys
from collections.abc import Iterable
from pathlib import Path

from .base import Stale, Watcher, mark
from .inotify import InotifyWatcher

__all__ = ["Stale", "Watcher", "mark", "open_watcher"]

# On Linux watchfiles can silently lose the watch on a folder when folders are moved quickly. It also
# follows links, watches all of node_modules, and misses writes through a memory map.
BACKEND = {"linux": "inotify", "darwin": "watchfiles"}.get(sys.platform)


def open_watcher(roots: Iterable[str | Path]) -> Watcher:
    """This system's watcher, for folders in these roots."""
    if BACKEND == "watchfiles":
        from .watchfiles_client import WatchfilesWatcher

        return WatchfilesWatcher(roots)
    return InotifyWatcher() if BACKEND == "inotify" else Watcher()
