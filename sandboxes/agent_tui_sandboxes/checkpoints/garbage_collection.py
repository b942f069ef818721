"""Finds the objects that checkpoints use, to copy them or to delete all others. Blocking."""

import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from .contents import CACHE_FOLDER
from .crashes import CRASHES_FOLDER, LIVE_FOLDER
from .git_objects import keep_only, repack_orphans
from .hard_links import HOLDS_FOLDER
from .objects import CHUNKED_FROM, LISTS_FOLDER, CheckpointError, ObjectStore, digest, framed, is_id
from .secret_copies import SECRETS_FOLDER
from .snapshots import INCLUDED_FOLDER, is_open
from .trees import MAX_SHARED_BYTES, NOTE, local_tree, parse_tree

_LONGEST_SECRET = 8192
_FOLDERS_BY_SESSION = (INCLUDED_FOLDER, LIVE_FOLDER, CRASHES_FOLDER, SECRETS_FOLDER)


def reachable(objects: ObjectStore, checkpoints: Iterable[str], local: bool = False) -> dict[str, str]:
    """The kind of each stored object that the checkpoints use, by id. A tree comes after its contents.

    With `local`, it includes what is never shared with other machines, such as ignored files.
    """
    found: dict[str, str] = {}

    def visit(kind: str, object_id: str) -> None:
        if object_id in found or not objects.has(object_id):
            return
        records = parse_tree(objects.read(object_id)) if kind == "tree" else {}
        for entry in records.values():
            visit("tree" if entry.kind == "folder" else "blob", entry.id)
        if local and NOTE in records and (second := local_tree(objects.read, records)):
            visit("tree", second)
        found[object_id] = kind

    for checkpoint in checkpoints:
        visit("tree", checkpoint)
    return found


def copy_checkpoints(source: Path, target: Path, checkpoints: Iterable[str]) -> None:
    """Copies checkpoints to another project's store, for a session whose folder was moved or cloned."""
    if source == target or not source.exists():
        return
    old, new = ObjectStore(source), ObjectStore(target)
    with old.locked(), new.locked():
        for object_id, kind in reachable(old, checkpoints, local=True).items():
            if not new.has(object_id):
                _copy(old, new, kind, object_id)
        new.flush()


def unpack_objects(source: Path, target: Path) -> None:
    """Writes what a store has in pack sets to a new store, as loose objects, which carry no git history."""
    old, new = ObjectStore(source), ObjectStore(target)
    old.packs.refresh()
    for object_id in {item for pack_set in old.packs for item in pack_set.sizes}:
        with suppress(CheckpointError):  # damaged
            data = b"" if old.is_larger(object_id, MAX_SHARED_BYTES) else old.read(object_id)
            _copy(old, new, "tree" if digest(framed("tree", data)) == object_id else "blob", object_id)


def _copy(old: ObjectStore, new: ObjectStore, kind: str, object_id: str) -> None:
    if kind == "blob" and (size := old.large_size(object_id)) > CHUNKED_FROM:
        new.write_chunked(size, old.stream(object_id))
    else:
        new.write(kind, old.read(object_id))


def files_without(folder: Path, holds_secret: Callable[[bytes], bool]) -> tuple[set[Path], int]:
    """The store's object files except those that hold a secret, and how many blobs were left out."""
    objects = ObjectStore(folder)
    loose = {file.parent.name + file.name: file for file in folder.glob("objects/??/*")}
    lists = {file.parent.name + file.name: file for file in folder.glob(f"{LISTS_FOLDER}/*/*")}

    def is_secret(object_id: str) -> bool:
        tail = b""  # a value may lie across two chunks
        with suppress(CheckpointError):  # damaged, or still being written
            for piece in objects.stream(object_id):
                if holds_secret(tail + piece):
                    return True
                tail = piece[-_LONGEST_SECRET:]
        return False

    chunks = {blob: found.chunks for blob in filter(is_id, lists) if (found := objects.chunk_list(blob))}
    whole = loose.keys() - {chunk for parts in chunks.values() for chunk in parts}
    secret = {item for item in (*chunks, *whole) if is_secret(item) and not objects.is_tree(item)}
    kept = (whole - secret).union(*(parts for blob, parts in chunks.items() if blob not in secret))
    files = {loose[item] for item in kept & loose.keys()} | {lists[blob] for blob in lists.keys() - secret}
    return files, len(secret)


def collect_garbage(folder: Path, named: Callable[[], Mapping[str, Collection[str]]]) -> int:
    """Deletes the objects that no stored or open session uses. Returns the bytes freed.

    `named` returns the checkpoints of each remaining session. It is called once the store is locked.
    """
    if not folder.exists():
        return 0
    objects = ObjectStore(folder)
    with objects.locked(exclusive=True):
        live = _live(folder)
        logged = named()
        checkpoints = {item for items in (*live.values(), *logged.values()) for item in items}
        kept = set(reachable(objects, checkpoints, local=True))
        lists = {file.parent.name + file.name: file for file in folder.glob(f"{LISTS_FOLDER}/*/*")}
        for chunks in filter(None, map(objects.chunk_list, kept & lists.keys())):
            kept.update(chunks.chunks)
        # The cache goes first, since it refers to blobs that are about to be deleted.
        shutil.rmtree(folder / CACHE_FOLDER, ignore_errors=True)
        sessions = set(map(_session_of, live)) | set(logged)
        notes = (file for name in _FOLDERS_BY_SESSION for file in folder.glob(f"{name}/*"))
        garbage = [file for file in notes if _session_of(file.name) not in sessions]
        garbage += [file for blob, file in lists.items() if blob not in kept]  # before their chunks
        garbage += [file for file in folder.glob("objects/??/*") if file.parent.name + file.name not in kept]
        if not live:  # remove the hard links that a crash left, unless one is the only copy of its file
            links = (file for file in folder.glob(f"{HOLDS_FOLDER}/**/*") if not file.is_dir())
            for file in [file for file in links if file.lstat().st_nlink > 1]:
                file.unlink()
        freed = sum(file.stat().st_size for file in garbage)
        for file in garbage:
            file.unlink()
        packed = _own_bytes(objects.packs.folder)
        _trim_pack_sets(objects, kept)
    repack_orphans(objects, only_unshared=True)
    return freed + max(0, packed - _own_bytes(objects.packs.folder))


def _trim_pack_sets(objects: ObjectStore, kept: set[str]) -> None:
    """Deletes unused and unfinished pack sets, and drops the unused objects from the others."""
    unused = set(objects.packs.folder.glob("*/"))
    for pack_set in objects.packs:
        if needed := kept & pack_set.sizes.keys():
            kept = kept - needed  # two sessions may have made the same set at once
            unused.discard(pack_set.folder)
            if len(needed) < len(pack_set.sizes):
                keep_only(objects, pack_set, needed)
    for folder in unused:
        objects.remove_pack_set(folder)


def _own_bytes(folder: Path) -> int:
    """The total size of the files in a folder that have no other hard link."""
    with suppress(FileNotFoundError):  # another process is repacking
        files = (file.stat() for file in folder.rglob("*") if file.is_file())
        return sum(found.st_size for found in files if found.st_nlink == 1)
    return 0


def _session_of(file_name: str) -> str:
    return file_name.partition("-")[0]


def _live(folder: Path) -> dict[str, list[str]]:
    """The checkpoints of open sessions, which their logs may not mention yet."""
    files = filter(is_open, folder.glob(f"{LIVE_FOLDER}/*"))
    return {file.name: list(filter(is_id, file.read_text().split())) for file in files}
