"""Paths: the sandbox's own, and how paths nest."""

from collections.abc import Iterable
from pathlib import Path

HOME = Path("/sandbox/home")
PIPES = Path("/sandbox/pipes")
TMP = Path("/tmp")
HOSTNAME = "sandbox"


def is_inside(path: Path, folders: Iterable[Path]) -> bool:
    # Comparing text is several times quicker than `is_relative_to`, and this runs before every start.
    text = f"{path}/"
    return any(text.startswith(f"{folder}/") for folder in folders)


def outermost(paths: Iterable[Path]) -> list[Path]:
    every = set(paths)
    return sorted(path for path in every if every.isdisjoint(path.parents))
