"""Finds the sandboxes, stores and tools that plugins register as entry points."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

SANDBOXES = "agent_tui.sandboxes"
STORES = "agent_tui.stores"
TOOLS = "agent_tui.tools"
PLUGIN_FAULTS = (Exception, SystemExit)  # what a plugin's own code may raise


class SandboxNames:
    """The names of built-in and plugin sandboxes. Plugins are looked up only when needed."""

    BUILT_IN = ("docker", "bwrap", "local")

    def __contains__(self, name: object) -> bool:
        return name in self.BUILT_IN or name in registered(SANDBOXES)

    def __iter__(self) -> Iterator[str]:
        return iter([*self.BUILT_IN, *registered(SANDBOXES)])


def registered(group: str) -> dict[str, "EntryPoint"]:
    """A group's entry points by name.

    Faster than `importlib.metadata`, which parses every package's metadata.
    """
    found: dict[str, EntryPoint] = {}
    for path in _metadata_folders():
        # One package's damaged metadata must not hide the others.
        with suppress(OSError, ValueError, TypeError, AssertionError):
            with open(os.path.join(path, "entry_points.txt"), "rb") as file:
                if group.encode() not in file.read():
                    continue
            from importlib.metadata import Distribution

            for point in Distribution.at(path).entry_points.select(group=group):
                found.setdefault(point.name, point)
    return dict(sorted(found.items()))


def explain(point: "EntryPoint", error: BaseException) -> str:
    return f"The plugin {point.name} ({point.value}) is broken: {type(error).__name__}: {error}"


def _metadata_folders() -> Iterator[str]:
    for folder in sys.path:
        with suppress(OSError):
            # `python -m` puts the current folder on the path, and a repository must not register anything.
            if os.path.isabs(folder) and not os.path.samefile(folder, os.curdir):
                names = sorted(os.listdir(folder))
                yield from (f"{folder}/{it}" for it in names if it.endswith((".dist-info", ".egg-info")))
