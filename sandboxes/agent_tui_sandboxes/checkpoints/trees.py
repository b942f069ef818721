"""The format of a checkpoint: git trees, each with a JSON note for what git cannot record.

The top tree holds one tree for each of the workspace's roots. The note lists modes other than 644 and 755,
and the names that exist but are not covered. So a file that merely enters or leaves coverage is never taken
for created or deleted.

Ignored and very large files stay on this machine. The note lists them as not covered, and names a second tree
that holds them. Exports and shared stores leave that tree out, and the checkpoint keeps its id.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol
from urllib.parse import quote, unquote

from ..files.confinement import is_protected
from .objects import CheckpointError, ObjectStore, is_id

NOTE = ".agent-tui"  # a protected name, so no covered file has it
MAIN = "workspace"
MAX_DEPTH = 100
MAX_SHARED_BYTES = 50 << 20  # a larger file stays on this machine
# Reasons for being uncovered.
IGNORED = "ignored"  # in a checkpoint from another machine, or of format 1
LARGE = f"larger than {MAX_SHARED_BYTES >> 20} MB"  # likewise
REBUILT = "a tool rebuilds it"
PROTECTED = "never recorded"
PENDING = "it is still being saved"
SECRET = "it holds secrets, which are never stored"
SPECIAL = "a socket, FIFO or device"
EXPECTED = (IGNORED, REBUILT, PROTECTED, PENDING)  # these say nothing about a file's content
_LOCAL_TREE = ".git:local"  # the note's key for the second tree; a protected name too
_CACHED_RECORDS = 4096  # a step changes few entries of the trees that it writes and reads
_RECORD = re.compile(rb"(40000|100644|100755|120000) ([^\0]+)\0(.{20})", re.DOTALL)


class Entry(NamedTuple):
    """A file, link or folder in a checkpoint, or a name that exists but is not covered."""

    kind: Literal["file", "link", "folder", "uncovered"]
    id: str = ""  # of the object; for what is uncovered, a stamp that changes when it does
    mode: int = 0
    why: str = ""  # the reason that it is uncovered

    @property
    def local(self) -> str:
        """Why the entry is left out of exports and shared stores, or "". Comparisons ignore this."""
        return ""


class IgnoredEntry(Entry):
    """An entry that git ignores. It stays on this machine."""

    __slots__ = ()
    local = IGNORED


class LargeEntry(Entry):
    """A file that is too large to share. It stays on this machine."""

    __slots__ = ()
    local = LARGE


class Difference(NamedTuple):
    """A path's entries in two checkpoints. None means that it does not exist."""

    path: str
    old: Entry | None
    new: Entry | None

    @property
    def covered(self) -> bool:
        return all(entry is None or entry.kind != "uncovered" for entry in (self.old, self.new))

    @property
    def ignored(self) -> bool:
        return is_ignored(self.old) or is_ignored(self.new)


_PLAIN = {
    b"40000": Entry("folder", mode=0o755),
    b"100644": Entry("file", mode=0o644),
    b"100755": Entry("file", mode=0o755),
    b"120000": Entry("link"),
}


def kept_mode(kind: str, mode: int) -> int:
    """The mode bits that are stored. A restore never makes a set-user-id or set-group-id program."""
    return mode & {"folder": 0o7777, "file": 0o1777}.get(kind, 0)


def has_content(entry: Entry | None) -> bool:
    return entry is not None and entry.kind in ("file", "link")


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == "folder"


def is_ignored(entry: Entry | None) -> bool:
    return isinstance(entry, IgnoredEntry)


def root_name(prefix: str) -> str:
    """A root's name in the top tree. Its prefix is "" for the workspace, "/path/" for an added folder."""
    return quote(os.fsencode(prefix), safe="") or MAIN


def root_prefix(name: str) -> str:
    return "" if name == MAIN else unquote(name, errors="surrogateescape")


class ObjectWriter(Protocol):
    """Stores an object, and returns its id."""

    def write(self, kind: str, data: bytes) -> str: ...


def write_tree(objects: ObjectWriter, entries: Mapping[str, Entry], is_local: bool = False) -> str:
    """Stores a folder's entries as a tree, and returns its id.

    `is_local` means that the whole folder stays on this machine, so it needs no second tree for such files.
    """
    records = []
    note: dict[str, int | list[str]] = {}
    local = {}
    for name, entry in entries.items():
        if entry.kind == "uncovered":
            note[name] = [entry.why, entry.id]
            continue
        if entry.local and not is_local:
            note[name], local[name] = [entry.local, ""], entry
            continue
        git_mode = _git_mode(entry)
        if entry.mode != _PLAIN[git_mode].mode:
            note[name] = entry.mode
        records.append(_record(git_mode, name, entry.id))
    if local:
        note[_LOCAL_TREE] = [PROTECTED, write_tree(objects, local, is_local=True)]
    if note:
        records.append(
            _record(b"100644", NOTE, objects.write("blob", json.dumps(note, sort_keys=True).encode()))
        )
    return objects.write("tree", b"".join(record for _, record in sorted(records)))


def _git_mode(entry: Entry) -> bytes:
    if entry.kind == "file":
        return b"100755" if entry.mode & 0o100 else b"100644"
    return b"40000" if entry.kind == "folder" else b"120000"


@lru_cache(_CACHED_RECORDS)
def _record(git_mode: bytes, name: str, object_id: str) -> tuple[bytes, bytes]:
    """One entry of a git tree as bytes, after the key by which git sorts it."""
    raw = os.fsencode(name)
    return raw + b"/" if git_mode == b"40000" else raw, b"%s %s\0%s" % (
        git_mode,
        raw,
        bytes.fromhex(object_id),
    )


def parse_tree(data: bytes) -> dict[str, Entry]:
    """A tree's raw records, including the note. Raises ValueError for any that is unsafe to restore."""
    entries = {}
    end = 0
    while end < len(data):
        match = _RECORD.match(data, end)
        if match is None:
            raise ValueError("a tree is malformed")
        (name, entry), end = _parse_record(*match.groups()), match.end()
        if name in entries:
            raise ValueError(f"a tree holds the name {name[:80]!r} twice")
        entries[name] = entry
    return entries


@lru_cache(_CACHED_RECORDS)
def _parse_record(git_mode: bytes, raw_name: bytes, raw_id: bytes) -> tuple[str, Entry]:
    name, plain = os.fsdecode(raw_name), _PLAIN[git_mode]
    is_note = name == NOTE and plain.kind == "file"
    if "/" in name or name in (".", "..") or (is_protected(name) and not is_note):
        raise ValueError(f"a tree holds the name {name[:80]!r}")
    return name, Entry(plain.kind, raw_id.hex(), plain.mode)


def read_tree(read: Callable[[str], bytes], has: Callable[[str], bool], tree_id: str) -> dict[str, Entry]:
    """A folder's entries, including those in its JSON note and its local-only tree. Raises ValueError."""
    entries = _with_note(read, parse_tree(read(tree_id)))
    local = entries.pop(_LOCAL_TREE, None)
    if local and is_id(local.id) and has(local.id):
        for name, entry in _with_note(read, parse_tree(read(local.id))).items():
            is_large = name in entries and entries[name].why == LARGE
            entries[name] = (LargeEntry if is_large else IgnoredEntry)(*entry)
    return entries


def local_tree(read: Callable[[str], bytes], records: Mapping[str, Entry]) -> str | None:
    """The id of the tree that holds a folder's local-only files, if it has one. Raises ValueError."""
    local = _with_note(read, dict(records)).get(_LOCAL_TREE)
    return local.id if local and is_id(local.id) else None


def _with_note(read: Callable[[str], bytes], entries: dict[str, Entry]) -> dict[str, Entry]:
    note = json.loads(read(entries.pop(NOTE).id)) if NOTE in entries else {}
    if not isinstance(note, dict):
        raise ValueError("a tree's note is malformed")
    for name, value in note.items():
        match value:
            case int() if name in entries:
                entries[name] = entries[name]._replace(mode=kept_mode(entries[name].kind, value))
            case [str(why), str(stamp)] if "/" not in name and name not in ("", ".", ".."):
                entries[name] = Entry("uncovered", stamp, why=why)
            case _:
                raise ValueError("a tree's note is malformed")
    return entries


class Trees:
    """Reads checkpoints. Paths are as `Workspace.display` gives them."""

    def __init__(self, objects: ObjectStore) -> None:
        self.objects = objects
        self.listing = lru_cache(maxsize=512)(self._listing)

    def _listing(self, tree_id: str, ignored: bool = False) -> Mapping[str, Entry]:
        try:
            entries = read_tree(self.objects.read, self.objects.has, tree_id)
        except ValueError as error:
            raise CheckpointError(f"A checkpoint in {self.objects.folder} is damaged: {error}.") from error
        return {name: IgnoredEntry(*entry) for name, entry in entries.items()} if ignored else entries

    def children(self, entry: Entry | None) -> Mapping[str, Entry]:
        return self.listing(entry.id, is_ignored(entry)) if entry and entry.kind == "folder" else {}

    def roots(self, checkpoint: str) -> dict[str, Entry]:
        return {root_prefix(name): entry for name, entry in self.listing(checkpoint).items()}

    def find(self, checkpoint: str, path: str) -> Entry | None:
        """A path's entry in a checkpoint, or None if absent.

        Inside an uncovered folder, that folder's entry.
        """
        roots = self.roots(checkpoint)
        prefix = prefix_of(path, roots)
        if prefix is None:
            return Entry("uncovered", why="outside the workspace")
        entry: Entry | None = roots[prefix]
        for name in path.removeprefix(prefix).split("/"):
            if entry is None or entry.kind == "uncovered":
                break
            entry = self.children(entry).get(name)
        return entry

    def walk(self, folder: Entry | None, prefix: str = "") -> Iterator[tuple[str, Entry]]:
        """Everything in the folder, parents first."""
        for name, entry in self.children(folder).items():
            yield prefix + name, entry
            yield from self.walk(entry, f"{prefix}{name}/")

    def differences(self, before: str, after: str) -> Iterator[Difference]:
        """Yields the paths that differ between two checkpoints, parents first.

        A folder is included, without an id, if it was added, removed or changed its mode.
        """
        if before == after:
            return
        old, new = self.roots(before), self.roots(after)
        for prefix in sorted(old.keys() & new.keys()):
            yield from self._inside(prefix, old[prefix], new[prefix])

    def _inside(self, prefix: str, before: Entry | None, after: Entry | None) -> Iterator[Difference]:
        old, new = self.children(before), self.children(after)
        for name in sorted({name for name, _ in old.items() ^ new.items()}):
            difference = Difference(prefix + name, shallow(old.get(name)), shallow(new.get(name)))
            if difference.old != difference.new:
                yield difference
            if difference.covered:
                yield from self._inside(f"{prefix}{name}/", old.get(name), new.get(name))


def shallow(entry: Entry | None) -> Entry | None:
    return entry._replace(id="") if entry and entry.kind == "folder" else entry


def prefix_of(path: str, roots: Mapping[str, object]) -> str | None:
    """The prefix of the root that the path lies under."""
    fitting = (prefix for prefix in roots if path.startswith(prefix) and bool(prefix) == path.startswith("/"))
    return max(fitting, key=len, default=None)
