"""Copies files into the store, skipping those whose `stat` shows that they have not changed."""

import errno
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..files.stamps import Signature, is_racy, signature_of
from .databases import SQLITE_HEADER
from .git_objects import GitObjects
from .objects import CHUNKED_FROM, CheckpointError, ObjectStore, blob_hash, digest, framed, write_whole
from .trees import SECRET, Entry, kept_mode

MAX_FILE_BYTES = 2 << 30
TOO_LARGE = f"larger than {MAX_FILE_BYTES >> 30} GB"
NO_ROOM = "the disk has no room for a copy"
UNREADABLE = "unreadable"
KEPT_CHANGING = "it kept changing while it was copied"
CACHE_FOLDER = "stat-cache"
_BLOCK_BYTES = 4 << 20
_SPARE_BYTES = 1 << 30  # left free on the disk, or a tenth of it if that is less
_TRIES = 4


class _NotStored(Exception):
    """A file was left out of the store. The argument says why."""


def stamp(found: os.stat_result) -> str:
    """A string that changes when the file's content does, but not when it is renamed."""
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}"


def uncovered(why: str, found: os.stat_result | None = None) -> Entry:
    return Entry("uncovered", stamp(found) if found else "", why=why)


def cache_file(objects: ObjectStore, root: Path) -> Path:
    return objects.folder / CACHE_FOLDER / digest(os.fsencode(root))


class ContentCache:
    """Stores files, and remembers each one's entry by its `stat`, also across launches."""

    def __init__(self, objects: ObjectStore, root: Path) -> None:
        self.objects = objects
        self.stopped = False
        self.git: GitObjects | None = None  # during a scan that may take files from git
        self._file = cache_file(objects, root)
        self._known: dict[str, tuple[Signature, Entry]] = {}  # by path, with the signature
        self._inherited: dict[str, str] = {}  # signature: blob, from an earlier launch
        self._unsaved = False

    def unchanged(self, path: str, found: os.stat_result) -> Entry | None:
        known = self._known.get(path)
        return known[1] if known and known[0] == signature_of(found) else None

    def changed_paths(self) -> list[str]:
        """The stored files that may have changed since they were stored. It takes one `stat` for each."""
        changed = []
        for path, (signature, _) in list(self._known.items()):
            try:
                if signature_of(os.lstat(path)) != signature:
                    changed.append(path)
            except OSError:
                changed.append(path)
                del self._known[path]
        return changed

    def is_stored(self, found: os.stat_result) -> bool:
        return str(signature_of(found)) in self._inherited or bool(self.git and self.git.may_have(found))

    @property
    def is_empty(self) -> bool:
        return not (self._known or self._inherited)

    def stored(self, path: str, found: os.stat_result) -> Entry | None:
        """A file's entry, if an earlier launch or git's index knows its content, so that it need not be read.

        What git has is no secret, since any command can run `git show`.
        """
        blob = self._inherited.get(str(signature_of(found))) if self._inherited else None
        if blob is None or not self.objects.has(blob):
            blob = self.git.take_unchanged(path, found) if self.git else None
            self._unsaved |= blob is not None
        return self._remember(path, found, blob, not is_racy(found)) if blob else None

    def entry(
        self,
        folder: int,
        name: str,
        path: str,
        found: os.stat_result,
        is_secret: Callable[[], bool],
        optional: bool,
    ) -> Entry | None:
        """Stores a file or link, and returns its checkpoint entry, or None if it has just been removed.

        If the disk is full, an `optional` file is left out instead of raising an error.
        """
        if found.st_size > MAX_FILE_BYTES:
            return uncovered(TOO_LARGE, found)
        if entry := self.stored(path, found):
            return entry
        is_settled = not is_racy(found)
        try:
            if stat.S_ISLNK(found.st_mode):
                blob = self.objects.write("blob", _read_link(folder, name))
            elif not (blob := self._from_git(folder, name, path, found)):
                with _open(folder, name) as file:
                    blob = self._held(file) if is_secret() else self._store(file, path, optional)
        except FileNotFoundError:
            return None
        except _NotStored as refusal:
            self._known.pop(path, None)
            return uncovered(str(refusal), found)
        self._unsaved = True
        return self._remember(path, found, blob, is_settled)

    def _remember(self, path: str, found: os.stat_result, blob: str, is_settled: bool) -> Entry:
        mode = found.st_mode
        entry = Entry("link", blob) if stat.S_ISLNK(mode) else Entry("file", blob, kept_mode("file", mode))
        self._known[path] = (signature_of(found) if is_settled else (), entry)
        return entry

    def _from_git(self, folder: int, name: str, path: str, found: os.stat_result) -> str:
        """The id of git's blob for a file, if reading the file shows that they are the same. Else ""."""
        blob = self.git.blob_of(path, found) if self.git else ""
        if not (self.git and blob and self._hash(folder, name, found) == blob):
            return ""
        self.git.take(path, blob)
        return blob

    def _hash(self, folder: int, name: str, found: os.stat_result) -> str:
        whole = blob_hash(found.st_size)
        with _open(folder, name) as file, suppress(EOFError):
            for block in self._blocks(file, found.st_size, optional=False):
                whole.update(block)
        return whole.hexdigest()

    def _held(self, file: BinaryIO) -> str:
        """The blob id of a secret file whose content is already stored, as a template's copy is.

        Any other secret file raises `_NotStored`.
        """
        data = _read(file, CHUNKED_FROM + 1)
        blob = digest(framed("blob", data))
        if len(data) > CHUNKED_FROM or not self.objects.has(blob):
            raise _NotStored(SECRET)
        return blob

    def _store(self, file: BinaryIO, path: str, optional: bool) -> str:
        try:
            if optional and path not in self._known:  # a later version needs room only for what changed
                self._require_room(os.fstat(file.fileno()).st_size)
            for _ in range(_TRIES):
                if blob := self._copy(file, optional):
                    return blob
        except OSError as error:
            if optional and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _NotStored(NO_ROOM) from error
            raise
        raise _NotStored(KEPT_CHANGING)

    def _copy(self, file: BinaryIO, optional: bool) -> str | None:
        """Stores a file's content and returns its blob id.

        None if the copy is inconsistent: the file shrank meanwhile, or is a database that was written to.
        """
        before = os.fstat(file.fileno())
        if before.st_size > MAX_FILE_BYTES:
            raise _NotStored(TOO_LARGE)
        file.seek(0)
        if before.st_size <= CHUNKED_FROM:
            blob = self.objects.write("blob", _read(file, before.st_size))
        else:
            try:
                blob = self.objects.write_chunked(
                    before.st_size, self._blocks(file, before.st_size, optional)
                )
            except EOFError:
                return None
        is_steady = stamp(os.fstat(file.fileno())) == stamp(before)
        return blob if is_steady or os.pread(file.fileno(), len(SQLITE_HEADER), 0) != SQLITE_HEADER else None

    def _blocks(self, file: BinaryIO, size: int, optional: bool) -> Iterator[bytes]:
        while size:
            self.check_stopped()
            if not (block := _read(file, min(size, _BLOCK_BYTES))):
                raise EOFError
            if optional:
                self._require_room(len(block))
            size -= len(block)
            yield block

    def _require_room(self, size: int) -> None:
        total, _, free = shutil.disk_usage(self.objects.folder)
        spare = min(_SPARE_BYTES, total // 10)
        if size > free - (spare if size > CHUNKED_FROM else spare // 10):
            raise _NotStored(NO_ROOM)

    def check_stopped(self) -> None:
        if self.stopped:
            raise CheckpointError("The session was closed before its checkpoint was complete.")

    def load(self) -> None:
        """Resets the cache to what an earlier launch saved."""
        self._known.clear()
        try:
            for line in self._file.read_bytes().splitlines():
                self._inherited.update(json.loads(line))
        except (OSError, ValueError, TypeError):
            self._inherited.clear()

    def settle(self) -> None:
        """Saves the cache after a complete scan, dropping earlier launches' entries for files now gone."""
        self._inherited.clear()
        self.save()

    def save(self) -> None:
        if not self._unsaved:
            return
        known = {str(signature): entry.id for signature, entry in self._known.values() if signature}
        pairs = list((self._inherited | known).items())
        # Many short lines, because one long call to `json` would hold up the interface's thread.
        lines = (json.dumps(dict(pairs[start : start + 1000])) for start in range(0, len(pairs), 1000))
        write_whole(self._file, "\n".join(lines).encode())
        self._unsaved = False


@contextmanager
def _reading() -> Iterator[None]:
    """Turns a read error into `_NotStored`, so that it is not mistaken for a failure of the store."""
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        raise _NotStored(UNREADABLE) from error


def _open(folder: int, name: str) -> BinaryIO:
    # A running command may have swapped the file for a link or a FIFO since it was looked at.
    with _reading():
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileNotFoundError(name)
    return open(descriptor, "rb")


def _read(file: BinaryIO, size: int) -> bytes:
    with _reading():
        return file.read(size)


def _read_link(folder: int, name: str) -> bytes:
    with _reading():
        return os.readlink(os.fsencode(name), dir_fd=folder)
