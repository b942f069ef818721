"""Where a path leads, and whether the agent has a say in that."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..workspace import Workspace

_MOST_LINKS = 16


def link_steps(path: Path) -> Iterator[Path]:
    """A path and each one that it leads through: all must exist in a sandbox for the first to work."""
    for _ in range(_MOST_LINKS):
        yield path
        if not os.path.islink(path):
            break
        path = Path(os.path.normpath(Path(os.path.realpath(path.parent), os.readlink(path))))
    yield Path(os.path.realpath(path))


def passes_through(path: Path, workspace: Workspace) -> bool:
    """Each step and parent counts, as a link in the workspace that leads outside today can be repointed."""
    places = {place for step in link_steps(path) for place in (step, *step.parents)}
    real = (Path(os.path.realpath(place)) for place in places)
    return any(place.is_relative_to(root) for place in real for root in workspace.roots)
