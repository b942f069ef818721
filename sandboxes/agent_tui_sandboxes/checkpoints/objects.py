"""The shadow store: a bare git repository of loose objects, read and written in this process."""

import fcntl
import hashlib
import os
import re
import secrets
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import SandboxError

# `preciousObjects` forbids git to prune or repack: the sessions' logs decide what is kept, not refs.
_CONFIG = b"[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\npreciousObjects = true\n"
_FLUSHED_SINGLY = 100
_ID = re.compile("[0-9a-f]{40}")


class CheckpointError(SandboxError):
    """A checkpoint cannot be taken, read or imported."""


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def framed(kind: str, data: bytes) -> bytes:
    return b"%s %d\0%s" % (kind.encode(), len(data), data)


def digest(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_whole(path: str | Path, data: bytes) -> None:
    """The file appears complete or not at all, whenever the process dies."""
    folder = os.path.dirname(path)
    temporary = f"{folder}/tmp_obj_{secrets.token_hex(8)}"
    if not os.path.isdir(folder):
        os.makedirs(folder, 0o700, exist_ok=True)
    try:
        with open(temporary, "xb", opener=open_private) as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _flush(path: str | Path, flush: Callable[[int], None]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def _flush_file_system(descriptor: int) -> None:
    import ctypes

    if sys.platform != "linux" or ctypes.CDLL(None).syncfs(descriptor) != 0:
        os.sync()


class Objects:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unflushed: list[str] = []

    @contextmanager
    def held(self, alone: bool = False) -> Iterator[None]:
        """Writers share the store; garbage collection has it alone. The lock dies with its holder."""
        with self.explained():
            if not (self.folder / "HEAD").exists():
                self._create()
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
                yield
            finally:
                os.close(descriptor)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CheckpointError(
                f"The checkpoint store {self.folder} cannot be used: {error.strerror or error}. "
                "Check the folder's permissions, or free some space (`agent-tui sessions prune`)."
            ) from error

    def _create(self) -> None:
        for folder in (self.folder.parent, self.folder, self.folder / "objects", self.folder / "refs"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self.folder / "config", _CONFIG)
        write_whole(self.folder / "HEAD", b"ref: refs/heads/none\n")

    def path(self, object_id: str) -> str:
        if not is_id(object_id):
            raise CheckpointError(f"{object_id[:60]!r} is not a checkpoint's id; the session is damaged.")
        return f"{self.folder}/objects/{object_id[:2]}/{object_id[2:]}"

    def has(self, object_id: str) -> bool:
        try:
            return os.stat(self.path(object_id)).st_size > 0  # a power cut can leave an empty file
        except FileNotFoundError:
            return False

    def is_intact(self, object_id: str) -> bool:
        try:
            self.read(object_id)
        except CheckpointError:
            return False
        return True

    def write(self, kind: str, data: bytes) -> str:
        whole = framed(kind, data)
        object_id = digest(whole)
        if not (self.has(object_id) and self.is_intact(object_id)):
            write_whole(self.path(object_id), zlib.compress(whole, 1))
            self._unflushed.append(object_id)
        return object_id

    def flush(self) -> None:
        """Call it before a log names what was written, so that both outlast a power cut."""
        written, self._unflushed = self._unflushed, []
        if len(written) > _FLUSHED_SINGLY:
            _flush(self.folder, _flush_file_system)
            return
        for object_id in written:
            with suppress(FileNotFoundError):  # collected, as no checkpoint came to use it
                _flush(self.path(object_id), os.fsync)

    def read(self, object_id: str) -> bytes:
        with suppress(OSError, zlib.error), open(self.path(object_id), "rb") as file:
            whole = zlib.decompress(file.read())
            if digest(whole) == object_id:
                return whole[whole.index(b"\0") + 1 :]
        raise CheckpointError(
            f"The object {object_id} in {self.folder} is missing or damaged. "
            "`agent-tui sessions restore BACKUP` brings it back from a backup."
        )
