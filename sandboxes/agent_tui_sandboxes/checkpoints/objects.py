"""The checkpoint store: a bare git repository, whose loose objects are read and written without running git.

A large file keeps the id that git would give it, but is stored as a list of chunks, which are blobs. What a
first checkpoint took from the user's repository is in pack sets.
"""

import fcntl
import hashlib
import json
import os
import re
import secrets
import shutil
import struct
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ..errors import SandboxError
from ..git.host_git import GitError
from .pack_sets import MANIFEST, PACKS_FOLDER, Manifest, PackSet, PackSets

CHUNKED_FROM = 256 << 10  # bytes; a smaller file is one object
_AVERAGE_CHUNK_BYTES = 96 << 10
_CHUNK_LIST_VERSION = 2  # of the checkpoint format, which had no chunks before
# `preciousObjects` forbids git to prune or repack: the sessions' logs decide what is kept, not refs.
_CONFIG = b"[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\npreciousObjects = true\n"
LISTS_FOLDER = "chunked"
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"  # git's id for an empty file
PACK_KINDS = {"tree": 2, "blob": 3}
PACK_HEADER = struct.Struct(">8sI")
PACK_MAGIC = b"PACK\0\0\0\2"
_FLUSHED_SINGLY = 100
_SAMPLE_BYTES = 4096
_ID = re.compile("[0-9a-f]{40}")


class ChunkList(NamedTuple):
    """How a large file is stored: its size and the ids of its chunks."""

    size: int
    chunks: list[str]  # blob ids, in order

    def encode(self) -> bytes:
        return json.dumps({"version": _CHUNK_LIST_VERSION, "size": self.size, "chunks": self.chunks}).encode()

    @classmethod
    def decode(cls, data: bytes) -> "ChunkList":
        """Parses a stored list of chunks. Raises ValueError if it is malformed or of another version."""
        match json.loads(data):
            case {"version": version, "size": int(size), "chunks": list(chunks)} if (
                version == _CHUNK_LIST_VERSION
            ):
                return cls(size, list(map(str, chunks)))
        raise ValueError("a list of chunks is malformed, or from a later agent-tui")


def split_into_chunks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Splits data at points chosen by its content, so that versions of a file share unchanged chunks."""
    from pyfastcdc import FastCDC

    chunker = FastCDC(_AVERAGE_CHUNK_BYTES, max_size=CHUNKED_FROM)
    rest = b""
    for block in filter(None, blocks):
        # The last chunk ends where the block does, not where its content says.
        *whole, rest = (bytes(chunk.data) for chunk in chunker.cut_buf(rest + block))
        yield from whole
    if rest:
        yield rest


class CheckpointError(SandboxError):
    """A checkpoint cannot be taken, read or imported."""


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def framed(kind: str, data: bytes) -> bytes:
    return b"%s %d\0%s" % (kind.encode(), len(data), data)


def digest(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def blob_hash(size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def compressed(data: bytes) -> bytes:
    """Compresses with zlib, but only stores data that looks compressed already, which is ten times faster."""
    sample = data[-_SAMPLE_BYTES:]
    is_dense = len(data) > 4 * _SAMPLE_BYTES and len(zlib.compress(sample, 1)) > 0.95 * len(sample)
    return zlib.compress(data, 0 if is_dense else 1)


def pack_pieces(count: int, objects: Iterable[tuple[str, bytes]], level: int = -1) -> Iterator[bytes]:
    """A git pack without deltas, of `count` objects, each given as its kind and content."""
    checksum = hashlib.sha1(usedforsecurity=False)
    packed = (_pack_entry_header(kind, len(data)) + zlib.compress(data, level) for kind, data in objects)
    for piece in chain([PACK_HEADER.pack(PACK_MAGIC, count)], packed):
        checksum.update(piece)
        yield piece
    yield checksum.digest()


def _pack_entry_header(kind: str, size: int) -> bytes:
    head = [PACK_KINDS[kind] << 4 | size & 15]
    size >>= 4
    while size:
        head[-1] |= 128
        head.append(size & 127)
        size >>= 7
    return bytes(head)


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_whole(path: str | Path, data: bytes, sync: bool = False) -> None:
    """Writes a file atomically. With `sync`, not even a power cut leaves less than the old or new content."""
    folder = os.path.dirname(path)
    temporary = f"{folder}/tmp_obj_{secrets.token_hex(8)}"
    if not os.path.isdir(folder):
        os.makedirs(folder, 0o700, exist_ok=True)
    try:
        with open(temporary, "xb", opener=open_private) as file:
            file.write(data)
        if sync:
            _flush(temporary, os.fsync)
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


class ObjectStore:
    """Reads and writes the blobs and trees of one project's checkpoints."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.packs = PackSets(folder)
        self._unflushed: list[str] = []  # paths
        self._verified: set[str] = set()  # chunks known to be intact, which need not be read again

    @contextmanager
    def locked(self, exclusive: bool = False) -> Iterator[None]:
        """Locks the store: shared for writers, exclusive for garbage collection."""
        with self.explained():
            if not (self.folder / "HEAD").exists():
                self._create()
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
                self.packs.refresh()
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

    def path(self, object_id: str, folder: str = "objects") -> str:
        if not is_id(object_id):
            raise CheckpointError(f"{object_id[:60]!r} is not a checkpoint's id; the session is damaged.")
        return f"{self.folder}/{folder}/{object_id[:2]}/{object_id[2:]}"

    def has(self, object_id: str) -> bool:
        return bool(
            self.packs.holding(object_id)
            or _is_filled(self.path(object_id))
            or _is_filled(self.path(object_id, LISTS_FOLDER))
            or self._pack_set(object_id)
        )

    def _pack_set(self, object_id: str) -> PackSet | None:
        """The set that holds the object, which another process may have only just made."""
        if not self.packs.holding(object_id):
            self.packs.refresh()
        return self.packs.holding(object_id)

    def add_pack_set(self, folder: Path, manifest: Manifest) -> None:
        """Adds a pack set by writing its manifest. Only the objects listed there count as stored."""
        write_whole(folder / MANIFEST, manifest.encode(), sync=True)
        files = islice(folder.rglob("*"), _FLUSHED_SINGLY)  # with any more, the whole file system is flushed
        self._unflushed += map(str, (*files, folder, folder.parent))
        self._list_pack_sets()

    def remove_pack_set(self, folder: Path) -> None:
        (folder / MANIFEST).unlink(missing_ok=True)
        self._list_pack_sets()
        shutil.rmtree(folder)

    def _list_pack_sets(self) -> None:
        """Names the sets as git's alternates, for people who read the store with git."""
        self.packs.refresh()
        lines = "".join(f"../{PACKS_FOLDER}/{pack_set.folder.name}\n" for pack_set in self.packs)
        write_whole(self.folder / "objects/info/alternates", lines.encode())

    def is_tree(self, object_id: str) -> bool:
        data = self._read_loose(object_id)
        return data is not None and digest(framed("tree", data)) == object_id

    def is_intact(self, object_id: str) -> bool:
        try:
            for _ in self.stream(object_id):
                pass
        except CheckpointError:
            return False
        return True

    def write(self, kind: str, data: bytes) -> str:
        whole = framed(kind, data)
        object_id = digest(whole)
        if (pack_set := self.packs.holding(object_id)) and pack_set.seems_intact:
            return object_id
        return self._write_loose(object_id, whole, data)

    def _write_loose(self, object_id: str, whole: bytes, data: bytes) -> str:
        path = self.path(object_id)
        if not (_is_filled(path) and (object_id in self._verified or self._read_loose(object_id) == data)):
            write_whole(path, compressed(whole))
            self._unflushed.append(path)
        return object_id

    def write_chunked(self, size: int, blocks: Iterable[bytes]) -> str:
        """Stores a large blob as chunks, and returns its id. `blocks` must hold `size` bytes in all."""
        whole = blob_hash(size)
        chunks = []
        for chunk in split_into_chunks(blocks):
            whole.update(chunk)
            part = framed("blob", chunk)
            chunks.append(self._write_loose(digest(part), part, chunk))
            self._verified.add(chunks[-1])
        path = self.path(whole.hexdigest(), LISTS_FOLDER)
        write_whole(path, zlib.compress(ChunkList(size, chunks).encode(), 1))
        self._unflushed.append(path)
        return whole.hexdigest()

    def flush(self) -> None:
        """Syncs new objects to disk.

        Call it before a log refers to them, so that they survive a power cut.
        """
        written, self._unflushed = self._unflushed, []
        if len(written) > _FLUSHED_SINGLY:
            _flush(self.folder, _flush_file_system)
            return
        for path in written:
            with suppress(FileNotFoundError):  # garbage collection removed it, as no checkpoint used it
                _flush(path, os.fsync)

    def chunk_list(self, blob: str) -> ChunkList | None:
        """The chunks of a large blob. None if it is stored in one piece, or its list is damaged."""
        with suppress(OSError, zlib.error, ValueError), open(self.path(blob, LISTS_FOLDER), "rb") as file:
            return ChunkList.decode(zlib.decompress(file.read()))
        return None

    def large_size(self, blob: str) -> int:
        """The size of a chunked or packed blob, or else 0. Any other is at most 50 MB, so safe to read."""
        if chunks := self.chunk_list(blob):
            return chunks.size
        pack_set = self._pack_set(blob)
        return pack_set.sizes[blob] if pack_set else 0

    def is_larger(self, blob: str, size: int) -> bool:
        return self.large_size(blob) > size

    def read(self, object_id: str) -> bytes:
        return b"".join(self.stream(object_id))

    def stream(self, object_id: str) -> Iterator[bytes]:
        """Yields the content in pieces. The error for a damaged object may come only after the last piece."""
        if (data := self._read_loose(object_id)) is not None:
            yield data
            return
        if chunks := self.chunk_list(object_id):
            size, pieces = chunks.size, self._chunks(chunks)
        elif pack_set := self._pack_set(object_id):
            size, pieces = pack_set.sizes[object_id], self._packed(object_id, pack_set)
        else:
            size, pieces = -1, iter(())
        whole, piece = blob_hash(size), b""
        for piece in pieces:
            whole.update(piece)
            yield piece
        if whole.hexdigest() != object_id and digest(framed("tree", piece)) != object_id:
            raise CheckpointError(
                f"The object {object_id} in {self.folder} is missing or damaged. "
                "`agent-tui sessions restore BACKUP` brings it back from a backup."
            )

    def _chunks(self, chunks: ChunkList) -> Iterator[bytes]:
        size = chunks.size
        for chunk in chunks.chunks:
            if (data := self._read_loose(chunk)) is None or (size := size - len(data)) < 0:
                return
            yield data

    def _packed(self, object_id: str, pack_set: PackSet) -> Iterator[bytes]:
        try:
            pieces = pack_set.stream(object_id)
            if not (first := next(pieces, b"")):  # another process may have repacked the set
                self.packs.refresh()
                pieces = (self.packs.holding(object_id) or pack_set).stream(object_id)
            yield from filter(None, chain([first], pieces))
        except (GitError, OSError) as error:
            raise CheckpointError(
                f"git is needed to read the checkpoints in {self.folder}: {error}"
            ) from error

    def _read_loose(self, object_id: str) -> bytes | None:
        with suppress(OSError, zlib.error), open(self.path(object_id), "rb") as file:
            whole = zlib.decompress(file.read())
            if digest(whole) == object_id:
                return whole[whole.index(b"\0") + 1 :]
        return None


def _is_filled(path: str) -> bool:
    try:
        return os.stat(path).st_size > 0  # a power cut can leave an empty file
    except FileNotFoundError:
        return False
