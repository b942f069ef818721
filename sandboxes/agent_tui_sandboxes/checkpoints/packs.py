"""Exports and imports checkpoints as one file: a git pack, version 2, without deltas. Blocking."""

import hashlib
import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

from ..secrets.detection import is_secret_path
from .garbage_collection import reachable
from .objects import (
    EMPTY_BLOB,
    PACK_HEADER,
    PACK_KINDS,
    PACK_MAGIC,
    CheckpointError,
    ObjectStore,
    open_private,
    pack_pieces,
)
from .trees import MAX_DEPTH, MAX_SHARED_BYTES, Entry, Trees, has_content, read_tree

MAX_PACK_BYTES = 8 << 30  # unpacked
MAX_OBJECTS = 2_000_000
MAX_PATHS = 2_000_000  # in one checkpoint: a few trees that name each other can unfold into billions


def write_pack(
    folder: Path,
    checkpoints: Collection[str],
    target: Path,
    holds_secret: Callable[[bytes], bool] = lambda _: False,
) -> list[str]:
    """Writes a pack without secret files, and returns the paths that were left out.

    A file is secret by its name or by `holds_secret`, and so is any copy of it. Trees still list such files,
    so the checkpoints keep their ids.
    """
    objects = ObjectStore(folder)
    with objects.locked():
        kinds = reachable(objects, checkpoints)
        paths = _paths_by_blob(Trees(objects), checkpoints)
        secret = {
            blob
            for blob, names in paths.items()
            if blob in kinds and blob != EMPTY_BLOB
            if any(map(is_secret_path, names)) or holds_secret(objects.read(blob))
        }
        wanted = ((kind, objects.read(item)) for item, kind in kinds.items() if item not in secret)
        with open(target, "wb", opener=open_private) as file:
            file.writelines(pack_pieces(len(kinds) - len(secret), wanted))
    return sorted({path for blob in secret for path in paths[blob]})


@contextmanager
def imported_pack(folder: Path, source: Path, checkpoints: Collection[str]) -> Iterator[None]:
    """Checks the whole pack, then adds it to the store. A damaged or hostile one changes nothing.

    Store the session inside the block, which holds off garbage collection until a log refers to the
    checkpoints.
    """
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".import-", dir=folder.parent) as name:
        staged, objects = ObjectStore(Path(name)), ObjectStore(folder)
        with objects.explained(), open(source, "rb") as file:
            try:
                _check(staged, _unpack(file, staged), checkpoints)
                staged.flush()
            except (ValueError, RecursionError, zlib.error, struct.error) as error:
                raise CheckpointError(
                    f"The checkpoints in the file are damaged or unsafe: {error}. Export the session again."
                ) from error
        with objects.locked():
            for object_id in reachable(staged, checkpoints):
                os.makedirs(os.path.dirname(objects.path(object_id)), 0o700, exist_ok=True)
                os.replace(staged.path(object_id), objects.path(object_id))
            yield


def _paths_by_blob(trees: Trees, checkpoints: Collection[str]) -> dict[str, set[str]]:
    paths: dict[str, set[str]] = {}

    @cache
    def visit(prefix: str, folder: Entry) -> None:
        for name, entry in trees.children(folder).items():
            if entry.local:
                continue
            if has_content(entry):
                paths.setdefault(entry.id, set()).add(prefix + name)
            elif entry.kind == "folder":
                visit(f"{prefix}{name}/", entry)

    for checkpoint in checkpoints:
        for prefix, root in trees.roots(checkpoint).items():
            visit(prefix, root)
    return paths


def _unpack(file: BinaryIO, staged: ObjectStore) -> dict[str, str]:
    end = _verify_checksum(file)
    magic, count = PACK_HEADER.unpack(file.read(PACK_HEADER.size))
    if magic != PACK_MAGIC or count > MAX_OBJECTS:
        raise ValueError(f"it is not a pack of at most {MAX_OBJECTS:,} objects")
    kinds = {}
    total = 0
    for _ in range(count):
        kind, data = _next_object(file)
        total += len(data)
        if total > MAX_PACK_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_PACK_BYTES >> 30} GB")
        kinds[staged.write(kind, data)] = kind
    if file.tell() != end:
        raise ValueError("its length is wrong")
    return kinds


def _verify_checksum(file: BinaryIO) -> int:
    """Raises ValueError if a pack's checksum is wrong. Else rewinds, and returns where its objects end."""
    end = os.fstat(file.fileno()).st_size - 20
    checksum = hashlib.sha1(usedforsecurity=False)
    while file.tell() < end:
        checksum.update(file.read(min(1 << 20, end - file.tell())))
    if file.read() != checksum.digest():
        raise ValueError("its checksum is wrong")
    file.seek(0)
    return end


def _next_object(file: BinaryIO) -> tuple[str, bytes]:
    (byte,) = struct.unpack("B", file.read(1))
    kind = next((name for name, number in PACK_KINDS.items() if number == byte >> 4 & 7), None)
    size, shift = byte & 15, 4
    while byte & 128 and shift < 32:
        (byte,) = struct.unpack("B", file.read(1))
        size, shift = size | (byte & 127) << shift, shift + 7
    if kind is None or size > MAX_SHARED_BYTES:
        raise ValueError("an object is of an unknown kind, or too large")
    inflater = zlib.decompressobj()
    data = bytearray()
    while not inflater.eof and len(data) <= size and (piece := file.read(4096)):
        data += inflater.decompress(piece)
    if not inflater.eof or len(data) != size:
        raise ValueError("an object's size is wrong")
    file.seek(-len(inflater.unused_data), os.SEEK_CUR)
    return kind, bytes(data)


def _check(staged: ObjectStore, kinds: dict[str, str], checkpoints: Collection[str]) -> None:
    """Raises ValueError if an imported checkpoint lacks a tree, or is malformed, too large or too deep.

    Files' contents may be missing, as those of secret files are.
    """

    def read(object_id: str) -> bytes:
        if object_id not in kinds:
            raise ValueError("a part of a checkpoint is missing")
        return staged.read(object_id)

    @cache
    def measure(tree_id: str) -> tuple[int, int]:
        """How many paths a tree holds, and how deep they go."""
        if kinds.get(tree_id) != "tree":
            raise ValueError("a checkpoint that the session names is missing or incomplete")
        entries = read_tree(read, kinds.__contains__, tree_id).values()
        if any(has_content(entry) and kinds.get(entry.id) == "tree" for entry in entries):
            raise ValueError("a tree is posing as a file")
        below = [measure(entry.id) for entry in entries if entry.kind == "folder"]
        return len(entries) + sum(paths for paths, _ in below), 1 + max(
            (deep for _, deep in below), default=0
        )

    for checkpoint in checkpoints:
        paths, depth = measure(checkpoint)
        if paths > MAX_PATHS or depth > MAX_DEPTH + 1:
            raise ValueError("a checkpoint holds too many files, or folders nested too deeply")
