"""Bounds how much ignored and large data a checkpoint takes on."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from .rebuilt import is_rebuilt


class Amount(NamedTuple):
    files: int  # folders count too
    size: int  # in bytes


class Budget:
    """`cost` gives the bytes that a file counts for."""

    def __init__(self, total: Amount, cost: Callable[[os.stat_result], int]) -> None:
        self._left = total
        self._cost = cost

    def take(self, path: str, found: os.stat_result, at_most: Amount | None = None) -> bool:
        """Counts in a file, or a folder with all that it holds, if the whole of it fits."""
        limit = Amount(*map(min, self._left, at_most or self._left))
        files = size = 0
        for item in _everything(path, found):
            files += 1
            size += self._cost(item) if stat.S_ISREG(item.st_mode) else 0
            if files > limit.files or size > limit.size:
                return False
        self._left = Amount(self._left.files - files, self._left.size - size)
        return True


def _everything(path: str, found: os.stat_result) -> Iterator[os.stat_result]:
    yield found
    waiting = [path] if stat.S_ISDIR(found.st_mode) else []
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    yield entry.stat(follow_symlinks=False)
                if (
                    entry.is_dir(follow_symlinks=False)
                    and entry.name != ".git"
                    and not is_rebuilt(entry.path)
                ):
                    waiting.append(entry.path)
