"""Which files commands have created, according to the write log."""

import threading
from pathlib import Path

from .records import AS_CHECKPOINT, parse
from .write_log import WriteLog


class CreatedFiles:
    def __init__(self, log: WriteLog) -> None:
        self._log = log
        self._offset = 0
        self._stamps: dict[str, str] = {}  # as the last command left each; empty until it is closed
        self._lock = threading.Lock()

    def has(self, path: Path) -> bool:
        """Whether a command made the file, and no one else has changed it since. Blocks."""
        with self._lock:
            self._catch_up()
            return _is_as_left(str(path), self._stamps.get(str(path), ""))

    def _catch_up(self) -> None:
        data = self._log.read(self._offset, self._log.size)
        data = data[: data.rfind(b"\n") + 1]
        self._offset += len(data)
        for kind, value, path in parse(data):
            if kind == "W" and value == "-":
                self._stamps[path] = ""
            elif kind == "X" or (kind == "W" and value != AS_CHECKPOINT):
                self._stamps.pop(path, None)
            elif kind == "C" and path in self._stamps:
                self._stamps[path] = value


def _is_as_left(path: str, stamp: str) -> bool:
    try:
        found = Path(path).lstat()
    except OSError:
        return False
    return stamp.split(":")[1:3] == [str(found.st_size), str(found.st_mtime_ns)]
