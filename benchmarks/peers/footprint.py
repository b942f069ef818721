"""The peak memory of a run, from /proc."""

import re
import threading
from contextlib import suppress
from pathlib import Path

SAMPLE_SECONDS = 0.2


class Footprint:
    def __init__(self, pid: int, folder: Path) -> None:
        self.main_mb = 0.0  # the kernel's own high-water mark
        self.tree_mb = 0.0  # the largest sum of resident sizes among the samples
        self._pid = pid
        self._folder = folder
        self._ended = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def end(self) -> None:
        """Call it while the run is still alive."""
        self._ended.set()
        self._sample()

    def _watch(self) -> None:
        while not self._ended.wait(SAMPLE_SECONDS):
            self._sample()

    def _sample(self) -> None:
        self.main_mb = max(self.main_mb, _megabytes(self._pid, "VmHWM"))
        resident = sum(_megabytes(pid, "VmRSS") for pid in _tree(self._pid, self._folder))
        self.tree_mb = max(self.tree_mb, self.main_mb, resident)


def _tree(pid: int, folder: Path) -> set[int]:
    """The run's descendants and whatever works in its folder, as a container's processes do."""
    tree = {pid}
    parents = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parents[int(entry.name)] = int(_status(int(entry.name))[1])
            if (entry / "cwd").samefile(folder):
                tree.add(int(entry.name))
    while children := {child for child, parent in parents.items() if parent in tree} - tree:
        tree |= children
    return tree


def _status(pid: int) -> list[str]:
    """The fields that follow the program's name."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def _megabytes(pid: int, field: str) -> float:
    with suppress(OSError):
        if found := re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return 0.0
