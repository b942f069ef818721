"""Pack sets: folders of git packs in the checkpoint store's `packs/`, read by running git. Blocking.

A set may share its files with the user's repository, and so contain their history and stashes. Only the
objects in its manifest count as stored, so nothing else can reach a checkpoint, an export or a backup.
"""

import hashlib
import json
import os
import subprocess
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..git.host_git import git_program, run_git
from ..workspace import Workspace

PACKS_FOLDER = "packs"
MANIFEST = "manifest.json"
_CHECKSUM_BYTES = 20
BLOCK_BYTES = 4 << 20  # a larger object is read in pieces, and must be a blob
_SECONDS = 120


class Manifest(NamedTuple):
    """What a pack set holds."""

    git: str  # the program that made it, which no command can have replaced
    sizes: dict[str, int]  # of the objects that count as stored, by id
    packs: dict[str, str]  # each pack's checksum, by file name
    loose: dict[str, int]  # each loose object's size on disk, by id
    source: str  # the object folder that the files are cloned or hard-linked from, or ""

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode()


def loose_path(folder: Path, object_id: str) -> str:
    return f"{folder}/{object_id[:2]}/{object_id[2:]}"


def pack_checksum(pack: Path) -> str:
    """The checksum that the pack ends with, or "" if the file is gone."""
    with suppress(FileNotFoundError), pack.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES))
        return file.read().hex()
    return ""


def is_pack_intact(pack: Path) -> bool:
    """Reads the whole pack and its index. Raises OSError."""
    return _has_right_checksum(pack) and _has_right_checksum(pack.with_suffix(".idx"))


def _has_right_checksum(path: Path) -> bool:
    checksum = hashlib.sha1(usedforsecurity=False)
    with path.open("rb") as file:
        left = os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES
        while left > 0 and (block := file.read(min(left, BLOCK_BYTES))):
            checksum.update(block)
            left -= len(block)
        return file.read() == checksum.digest()


class StoreGit(NamedTuple):
    """Runs git on one object folder, with the store's configuration and never the user's."""

    program: str
    store: Path
    objects: Path

    @property
    def _environment(self) -> dict[str, str]:
        return {
            "GIT_DIR": str(self.store.absolute()),
            "GIT_OBJECT_DIRECTORY": str(self.objects.absolute()),
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def run(self, *arguments: str, feed: bytes) -> bytes:
        return run_git(
            self.program,
            arguments,
            self.store,
            _SECONDS,
            feed=feed,
            environment=self._environment,
            own_session=True,
        )

    def start(self, *arguments: str, output: int = subprocess.PIPE) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [self.program, *arguments],
            cwd=self.store,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def id_lines(ids: Iterable[str]) -> bytes:
    return "".join(f"{object_id}\n" for object_id in ids).encode()


class PackSet:
    """Reads the objects in one folder of git packs. The caller must check each against its id.

    Raises ValueError for a damaged manifest.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.manifest = Manifest(**json.loads((folder / MANIFEST).read_bytes()))
        except TypeError as error:
            raise ValueError("a manifest is malformed") from error
        self.sizes = self._undamaged()
        self._lock = threading.Lock()
        self._reader: subprocess.Popen[bytes] | None = None

    def _undamaged(self) -> dict[str, int]:
        """The size of each intact object, by id. Those in damaged files are left out, to be stored again."""
        _, sizes, packs, loose, _ = self.manifest
        if any(pack_checksum(self.folder / "pack" / name) != checksum for name, checksum in packs.items()):
            sizes = {item: size for item, size in sizes.items() if item in loose}
        lost = {item for item, size in loose.items() if _size_of(loose_path(self.folder, item)) != size}
        return {item: size for item, size in sizes.items() if item not in lost} if lost else sizes

    @property
    def git(self) -> StoreGit:
        program = self.manifest.git
        if not os.access(program, os.X_OK):
            program = git_program(Workspace.around(Path.cwd()))
        return StoreGit(program, self.folder.parent.parent, self.folder)

    @property
    def is_orphaned(self) -> bool:
        """Whether the user's repository has deleted one of the shared packs, so only we keep it on disk."""
        source, packs = self.manifest.source, self.manifest.packs
        return bool(source) and not all(os.path.exists(f"{source}/pack/{name}") for name in packs)

    @cached_property
    def seems_intact(self) -> bool:
        """Checks the small packs, such as those of trees, whose damage would spoil every later checkpoint."""
        with suppress(OSError):
            packs = (self.folder / "pack" / name for name in self.manifest.packs)
            return all(is_pack_intact(pack) for pack in packs if pack.stat().st_size <= BLOCK_BYTES)
        return False

    @property
    def is_shared(self) -> bool:
        """Whether every pack has another hard link."""
        return all(pack.stat().st_nlink > 1 for pack in self.folder.glob("pack/*.pack"))

    def stream(self, object_id: str) -> Iterator[bytes]:
        """Yields the content in pieces, and stops short if git cannot read it."""
        if self.sizes[object_id] <= BLOCK_BYTES:
            yield self._read(object_id)
            return
        with self.git.start("cat-file", "blob", object_id) as process:
            assert process.stdout
            while block := process.stdout.read(BLOCK_BYTES):
                yield block

    def _read(self, object_id: str) -> bytes:
        """Reads an object through a long-lived git process: starting one takes a hundred times as long."""
        with self._lock:
            if self._reader is None or self._reader.poll() is not None:
                self._reader = self.git.start("cat-file", "--batch=%(objectsize)")
                self._stop_reader = weakref.finalize(self, _stop, self._reader)
            assert self._reader.stdin and self._reader.stdout
            size, data = self.sizes[object_id], b""
            try:
                with suppress(BrokenPipeError):
                    os.write(self._reader.stdin.fileno(), id_lines([object_id]))
                if self._reader.stdout.readline() == b"%d\n" % size:
                    data = self._reader.stdout.read(size + 1)
            finally:
                if len(data) != size + 1:  # the rest of this answer must not be taken for the next
                    self._stop_reader()
            return data[:size]


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def _size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return -1


class PackSets:
    """All the sets of a store, as of the last `refresh`. Other processes add and replace them."""

    def __init__(self, store: Path) -> None:
        self.folder = store / PACKS_FOLDER
        self._sets: dict[tuple[str, int, int], PackSet] = {}  # by name, and the manifest's inode and time
        self._by_object: dict[str, PackSet] = {}

    def __iter__(self) -> Iterator[PackSet]:
        return iter(self._sets.values())

    def holding(self, object_id: str) -> PackSet | None:
        return self._by_object.get(object_id)

    def refresh(self) -> None:
        names, sets = self._names(), {}
        for name in names:
            with suppress(FileNotFoundError, NotADirectoryError, ValueError):  # unfinished, or just replaced
                found = os.stat(f"{self.folder}/{name}/{MANIFEST}")
                key = name, found.st_ino, found.st_mtime_ns
                sets[key] = self._sets.get(key) or PackSet(self.folder / name)
        if len(sets) < len(names) and names != self._names():
            self.refresh()
        elif sets.keys() != self._sets.keys():
            by_object: dict[str, PackSet] = {}
            for pack_set in sets.values():
                by_object.update(dict.fromkeys(pack_set.sizes, pack_set))
            self._by_object, self._sets = by_object, sets

    def close(self) -> None:
        """Ends the readers. They start again if needed."""
        self._by_object, self._sets = {}, {}

    def _names(self) -> list[str]:
        try:
            return os.listdir(self.folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
