"""Uploads checkpoints to a store that other machines share, and fetches them from it. Blocking.

There, as on disk, a tree is written after all that it refers to. So a tree that exists is complete, and a
step uploads only what it changed.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from ..secrets.detection import is_secret_path
from .objects import EMPTY_BLOB, CheckpointError, ChunkList, ObjectStore, compressed, digest, framed
from .trees import MAX_DEPTH, MAX_SHARED_BYTES, NOTE, Entry, Trees, has_content, parse_tree

_BATCH_BYTES = 2 << 20
_LIST = "list"  # the object kind of a chunk list, which is stored under the whole file's id
PackedObject = tuple[str, Sequence[str], bytes]  # id, the ids it refers to, and its bytes in git's format


class RemoteObjects(Protocol):
    """The part of a shared store that holds checkpoints.

    `sweeps` counts its garbage collections. `put` and `keep` return False if there has been another since.
    """

    def sweeps(self) -> int: ...

    def lacking(self, ids: Collection[str]) -> set[str]: ...

    def put(self, objects: Sequence[PackedObject], sweeps: int) -> bool: ...

    def keep(self, session_id: str, checkpoint: str, sweeps: int) -> bool: ...

    def get(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]: ...


class CheckpointSender:
    """Uploads a session's checkpoints. As in an export, secret files and copies of them are left out."""

    def __init__(
        self, folder: Path, remote: RemoteObjects, session_id: str, holds_secret: Callable[[bytes], bool]
    ) -> None:
        self._objects = ObjectStore(folder)
        self._trees = Trees(self._objects)
        self._remote = remote
        self._session_id = session_id
        self._holds_secret = holds_secret
        self._searched: set[tuple[str, str]] = set()  # folders, by path and id
        self._secret: set[str] = set()

    def send(self, checkpoint: str) -> None:
        for prefix, root in self._trees.roots(checkpoint).items():
            self._find_secrets(prefix, root)
        while not self._try_to_send(checkpoint):
            continue  # a garbage collection ran meanwhile

    def _try_to_send(self, checkpoint: str) -> bool:
        sweeps = self._remote.sweeps()
        is_sent = all(self._remote.put(batch, sweeps) for batch in _batches(self._missing(checkpoint)))
        return is_sent and self._remote.keep(self._session_id, checkpoint, sweeps)

    def _find_secrets(self, prefix: str, folder: Entry) -> None:
        if (prefix, folder.id) in self._searched:
            return
        for name, entry in self._trees.children(folder).items():
            if entry.local:
                continue
            if entry.kind == "folder":
                self._find_secrets(f"{prefix}{name}/", entry)
            elif has_content(entry) and entry.id != EMPTY_BLOB and is_secret_path(prefix + name):
                self._secret.add(entry.id)
        self._searched.add((prefix, folder.id))

    def _missing(self, checkpoint: str) -> Iterator[PackedObject]:
        trees: dict[str, dict[str, Entry]] = {}
        level = self._remote.lacking([checkpoint])
        blobs: set[str] = set()
        while level:
            trees |= {tree: parse_tree(self._objects.read(tree)) for tree in level}
            named = {entry.id: entry.kind for tree in level for entry in trees[tree].values()}
            lacking = self._remote.lacking(named.keys() - trees.keys() - blobs)
            level = {item for item in lacking if named[item] == "folder"}
            blobs |= lacking - level
        notes = {entries[NOTE].id for entries in trees.values() if NOTE in entries}
        for blob in filter(self._objects.has, blobs - self._secret):
            content = self._objects.read(blob)
            if blob in notes or not self._holds_secret(content):
                yield from self._blob(blob, content)
        for tree in _parts_first(trees):
            parts = [entry.id for entry in trees[tree].values()]
            yield tree, parts, zlib.compress(framed("tree", self._objects.read(tree)), 1)

    def _blob(self, blob: str, content: bytes) -> Iterator[PackedObject]:
        chunks = self._objects.chunk_list(blob)
        if chunks is None:
            yield blob, (), compressed(framed("blob", content))
            return
        for chunk in self._remote.lacking(chunks.chunks):
            yield chunk, (), compressed(framed("blob", self._objects.read(chunk)))
        yield blob, chunks.chunks, zlib.compress(framed(_LIST, chunks.encode()), 1)


def fetch(folder: Path, remote: RemoteObjects, checkpoints: Collection[str]) -> None:
    """Downloads the objects of these checkpoints that the local store lacks, if the shared one has them."""
    objects = ObjectStore(folder)
    wanted = {item for item in checkpoints if not objects.has(item)}
    if not wanted:
        return
    with objects.locked():
        try:
            trees = _fetch_all_but_trees(objects, remote, wanted)
            for tree in _parts_first({tree: parse_tree(data) for tree, data in trees.items()}):
                objects.write("tree", trees[tree])
        except (ValueError, zlib.error) as error:
            raise CheckpointError(
                f"A checkpoint in the shared store is damaged: {error}. Restore the database from a backup."
            ) from error
        objects.flush()


def _fetch_all_but_trees(objects: ObjectStore, remote: RemoteObjects, wanted: set[str]) -> dict[str, bytes]:
    """Writes the files' contents, and returns the trees."""
    trees: dict[str, bytes] = {}
    lists: dict[str, ChunkList] = {}
    while wanted:
        named: set[str] = set()
        for object_id, packed in remote.get(wanted):
            kind, data = _unpacked(object_id, packed)
            if kind == "tree":
                trees[object_id] = data
                named.update(entry.id for entry in parse_tree(data).values())
            elif kind == _LIST:
                lists[object_id] = ChunkList.decode(data)
                named.update(lists[object_id].chunks)
            else:
                objects.write("blob", data)
        wanted = {item for item in named - trees.keys() - lists.keys() if not objects.has(item)}
    for blob, chunks in lists.items():
        _assemble(objects, blob, chunks)
    return trees


def _assemble(objects: ObjectStore, blob: str, chunks: ChunkList) -> None:
    """Stores a chunked file under the id of its real content, so a forged list cannot replace a file."""
    if (
        chunks.size > MAX_SHARED_BYTES
        or objects.write_chunked(chunks.size, map(objects.read, chunks.chunks)) != blob
    ):
        raise ValueError(f"the object {blob} does not match its id")


def _unpacked(object_id: str, packed: bytes) -> tuple[str, bytes]:
    whole = zlib.decompressobj().decompress(packed, MAX_SHARED_BYTES + 100)
    kind = whole[:4].decode()
    if kind != _LIST and digest(whole) != object_id:
        raise ValueError(f"the object {object_id} does not match its id")
    return kind, whole.partition(b"\0")[2]


def _parts_first(trees: dict[str, dict[str, Entry]]) -> list[str]:
    ordered: dict[str, None] = {}

    def visit(tree: str, depth: int) -> None:
        if depth > 2 * MAX_DEPTH:
            raise ValueError("its folders are nested too deeply")
        if tree in trees and tree not in ordered:
            for entry in trees[tree].values():
                visit(entry.id, depth + 1)
            ordered[tree] = None

    for tree in trees:
        visit(tree, 0)
    return list(ordered)


def _batches(objects: Iterable[PackedObject]) -> Iterator[list[PackedObject]]:
    batch: list[PackedObject] = []
    size = 0
    for item in objects:
        batch.append(item)
        size += len(item[2]) + 200
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
