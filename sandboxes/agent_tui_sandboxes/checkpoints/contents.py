"""Stores files' contents, and remembers by their `stat` which ones need not be read again."""

import json
import os
import stat
import time
from operator import attrgetter
from pathlib import Path

from .objects import Objects, digest, write_whole
from .trees import Entry, kept_mode

MAX_FILE_BYTES = 50 << 20
TOO_LARGE = f"larger than {MAX_FILE_BYTES >> 20} MB"
CACHE_FOLDER = "stat-cache"


def stamp(found: os.stat_result) -> str:
    """Changes with the content, but not with a rename."""
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}"


def uncovered(why: str, found: os.stat_result | None = None) -> Entry:
    return Entry("uncovered", stamp(found) if found else "", why=why)


_signature = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns", "st_mode")


def _is_racy(found: os.stat_result, now: int) -> bool:
    """Whether another write could still come within the same tick of the file system's clock."""
    tick = 50_000_000 if found.st_ctime_ns % 10_000_000 else 2_000_000_000
    return found.st_ctime_ns > now - tick


def cache_file(objects: Objects, root: Path) -> Path:
    return objects.folder / CACHE_FOLDER / digest(os.fsencode(root))


class Contents:
    def __init__(self, objects: Objects, root: Path) -> None:
        self.objects = objects
        self._file = cache_file(objects, root)
        self._known: dict[str, tuple[tuple[int, ...], Entry]] = {}  # by path, with the signature
        self._inherited: dict[str, str] = {}  # signature: blob, from an earlier launch
        self._unsaved = False

    def unchanged(self, path: str, found: os.stat_result) -> Entry | None:
        known = self._known.get(path)
        return known[1] if known and known[0] == _signature(found) else None

    def entry(self, folder: int, name: str, path: str, found: os.stat_result) -> Entry | None:
        """None if the file has just gone."""
        signature = _signature(found)
        if found.st_size > MAX_FILE_BYTES:
            return uncovered(TOO_LARGE, found)
        now = time.time_ns()
        blob = self._inherited.get(str(signature))
        if blob is None or not self.objects.has(blob):
            try:
                data = _read(folder, name, found)
            except FileNotFoundError:
                return None
            except OSError:
                return uncovered("unreadable", found)
            if len(data) > MAX_FILE_BYTES:
                return uncovered(TOO_LARGE, found)
            blob = self.objects.write("blob", data)
            self._unsaved = True
        is_link = stat.S_ISLNK(found.st_mode)
        entry = Entry("link", blob) if is_link else Entry("file", blob, kept_mode("file", found.st_mode))
        self._known[path] = (() if _is_racy(found, now) else signature, entry)
        return entry

    def load(self) -> None:
        """Starts afresh from what an earlier launch saved."""
        self._known.clear()
        try:
            for line in self._file.read_bytes().splitlines():
                self._inherited.update(json.loads(line))
        except (OSError, ValueError, TypeError):
            self._inherited.clear()

    def settle(self) -> None:
        """After the first scan. Garbage collection may later remove blobs that this scan did not use."""
        self._inherited.clear()
        self.save()

    def save(self) -> None:
        if not self._unsaved:
            return
        pairs = [(str(signature), entry.id) for signature, entry in self._known.values() if signature]
        # Many short lines, because one long call to `json` would hold up the interface's thread.
        lines = (json.dumps(dict(pairs[start : start + 1000])) for start in range(0, len(pairs), 1000))
        write_whole(self._file, "\n".join(lines).encode())
        self._unsaved = False


def _read(folder: int, name: str, found: os.stat_result) -> bytes:
    if stat.S_ISLNK(found.st_mode):
        return os.readlink(os.fsencode(name), dir_fd=folder)
    # A running command may have swapped the file for a link or a FIFO since it was looked at.
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        opened = os.fstat(file.fileno())
        if not stat.S_ISREG(opened.st_mode):
            raise FileNotFoundError(name)
        return file.read(min(opened.st_size, MAX_FILE_BYTES) + 1)
