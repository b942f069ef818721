"""Lets a first checkpoint take clean files from git, instead of reading and compressing them. Blocking.

The index names a file's blob, and clones or hard links keep that blob when the repository drops it. A file
that is in any doubt is read as usual.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ..git.host_git import GitError, git_program, open_git, user_folder
from ..git.layout import GitLayout
from ..workspace import Workspace
from .objects import CheckpointError, ObjectStore, digest, framed, pack_pieces
from .pack_sets import (
    BLOCK_BYTES,
    Manifest,
    PackSet,
    StoreGit,
    id_lines,
    is_pack_intact,
    loose_path,
    pack_checksum,
)
from .trees import MAX_SHARED_BYTES

MIN_BYTES = (
    1 << 20
)  # less is stored as quickly without git, and is not worth keeping a repository's packs for
MAX_VERIFIED_BYTES = 512 << 20  # of packs, which take about a second a gigabyte to check
_FILE_COST = 4096  # what a file takes on disk, however small
_READ_BEFORE_ASKING = 4 << 20  # bytes of changed files, in a workspace that was scanned before
_MIN_PACKED_TREES = 32
_SECONDS = 20
_LOW_BITS = 0xFFFFFFFF  # all that the index keeps of an inode
_PACK_NAME = re.compile(r"[\w-]+\.pack")
# Only regular files that are merged (stage 0), and not marked assume-unchanged or skip-worktree (`H`).
_INDEX_ENTRY = re.compile(
    r"H 100(?:644|755) ([0-9a-f]{40}) 0\t([^\0]+)\0  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n"
    r"  dev: \d+\tino: (\d+)\n  uid: \d+\tgid: \d+\n  size: (\d+)\t"
)
# Conversions that can keep a file's size. Any other, such as of line endings, shows in the size.
_UNCONVERTED = ":(attr:!filter !ident !working-tree-encoding)"
_CUSTOM_FILTER = re.compile(r"filter\.(?!lfs\.).+\.(clean|smudge|process)")
_Stat = tuple[int, int, int, int]  # ctime, mtime, inode and size


def _stat_of(found: os.stat_result) -> _Stat:
    return found.st_ctime_ns, found.st_mtime_ns, found.st_ino & _LOW_BITS, found.st_size


def _changed_at(path: str | Path) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0


def _is_worthwhile(sizes: Collection[int]) -> bool:
    return sum(sizes) + _FILE_COST * len(sizes) >= MIN_BYTES


class _Index:
    """A repository's index, used to confirm that files are unchanged. Raises GitError, OSError."""

    def __init__(self, workspace: Workspace, layout: GitLayout) -> None:
        self._top = str(layout.root)
        if not (layout.git_dir / "index").is_file():
            raise GitError("There is no index.")
        self._written = os.stat(layout.git_dir / "index").st_mtime_ns
        with open_git(workspace, layout, _SECONDS) as git:
            with_magic = git.with_variables(GIT_LITERAL_PATHSPECS="0")
            listing = with_magic.run("ls-files", "-z", "-v", "--stage", "--debug", _UNCONVERTED)
        if any(
            map(_CUSTOM_FILTER.fullmatch, git.settings)
        ):  # an attribute that is now gone may have named it
            self._written = 0
        everywhere = os.path.expanduser(git.settings.get("core.attributesfile", user_folder() / "attributes"))
        outside = (layout.common_dir / "info" / "attributes", layout.root / everywhere)
        self._attributes = {os.path.dirname(self._top): max(map(_changed_at, outside))}  # times, by folder
        rows = map(re.Match.groups, _INDEX_ENTRY.finditer(listing))  # `findall` would stall other threads
        self.entries: dict[str, tuple[str, _Stat]] = {
            f"{self._top}/{name}": (
                blob,
                (
                    int(ctime) * 10**9 + int(ctime_ns),
                    int(mtime) * 10**9 + int(mtime_ns),
                    int(inode),
                    int(size),
                ),
            )
            for blob, name, ctime, ctime_ns, mtime, mtime_ns, inode, size in rows
        }

    def vouches(self, path: str, found: os.stat_result) -> bool:
        """Whether the file is as git last saw it, under the attributes that apply now.

        A file from the same tick of the clock as the index may have been written again unnoticed.
        """
        return (
            self.entries[path][1] == _stat_of(found)
            and self._attributes_changed(path.rpartition("/")[0]) <= found.st_ctime_ns < self._written
        )

    def _attributes_changed(self, folder: str) -> int:
        if folder not in self._attributes:
            above = self._attributes_changed(os.path.dirname(folder))
            self._attributes[folder] = max(above, _changed_at(f"{folder}/.gitattributes"))
        return self._attributes[folder]


class _NewSet:
    """A pack set that is being built. It is ignored until it has a manifest. Raises GitError, OSError."""

    def __init__(self, objects: ObjectStore, program: str) -> None:
        self._objects = objects
        objects.packs.folder.mkdir(mode=0o700, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="set-", dir=objects.packs.folder))
        (self.folder / "pack").mkdir(0o700)
        self.git = StoreGit(program, objects.folder, self.folder)
        self.packs: list[Path] = []
        self.loose: set[str] = set()

    def link(self, source: Path, ids: Collection[str]) -> None:
        """Shares all of an object folder's packs, and the loose objects among `ids`."""
        for name in filter(_PACK_NAME.fullmatch, _listing(source / "pack")):
            pack = self.folder / "pack" / name
            with suppress(FileNotFoundError):  # git is still writing it, or has just removed it
                _clone_or_link(source / "pack" / name, pack)
                _clone_or_link((source / "pack" / name).with_suffix(".idx"), pack.with_suffix(".idx"))
                self.packs.append(pack)
        for prefix in (name for name in _listing(source) if len(name) == 2):
            present = [item for name in _listing(source / prefix) if (item := prefix + name) in ids]
            if present:
                (self.folder / prefix).mkdir(0o700)
            for item in present:
                with suppress(FileNotFoundError):
                    _link(loose_path(source, item), loose_path(self.folder, item))
                    self.loose.add(item)

    def verify(self) -> None:
        """Raises GitError if a linked file is damaged, as the workspace may then have the only good copy."""
        with self.git.start("cat-file", "--batch", "--buffer", output=subprocess.DEVNULL) as process:
            process.communicate(id_lines(self.loose))
        is_sound, left = process.returncode == 0, MAX_VERIFIED_BYTES
        for size, pack in sorted((pack.stat().st_size, pack) for pack in self.packs):
            if (left := left - size) >= 0:
                is_sound = is_sound and is_pack_intact(pack)
        if not is_sound:
            raise GitError("The repository is damaged.")

    def copy(self, source: Path, ids: Iterable[str]) -> None:
        """Packs just these objects. git copies them as they are compressed, and checks them on the way."""
        alternates = self.folder / "info" / "alternates"
        alternates.parent.mkdir()
        alternates.write_bytes(os.fsencode(source.absolute()) + b"\n")
        options = ("--quiet", "--window=0", "--compression=1", "--delta-base-offset")
        self.git.run("pack-objects", *options, str(self.folder.absolute() / "pack/pack"), feed=id_lines(ids))
        shutil.rmtree(alternates.parent)

    def publish(self, sizes: dict[str, int], source: Path | None = None) -> None:
        """Writes the manifest, which adds the set to the store.

        `source`: where its files were linked from.
        """
        for item in self.loose - sizes.keys():
            os.unlink(loose_path(self.folder, item))
        loose = {item: os.stat(loose_path(self.folder, item)).st_size for item in self.loose & sizes.keys()}
        packs = {pack.name: pack_checksum(pack) for pack in self.folder.glob("pack/*.pack")}
        self._objects.add_pack_set(
            self.folder, Manifest(self.git.program, sizes, packs, loose, str(source or ""))
        )

    def discard(self) -> None:
        """Removes the folder, unless it was published."""
        if not any(pack_set.folder == self.folder for pack_set in self._objects.packs):
            shutil.rmtree(self.folder, ignore_errors=True)


def _listing(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []


def _clone_or_link(source: Path, target: Path) -> None:
    """A copy-on-write clone also survives a write in place, but only some file systems have them."""
    from reflink_copy import reflink

    if source.is_file():  # opening a FIFO would block
        with suppress(OSError):
            reflink(source, target)
            return
    _link(source, target)


def _link(source: str | Path, target: str | Path) -> None:
    os.link(source, target, follow_symlinks=False)
    if os.path.islink(target) or not os.path.isfile(target):
        raise GitError(f"{source} is not a regular file.")


def _copy_set(objects: ObjectStore, program: str, source: Path, sizes: dict[str, int]) -> None:
    new = _NewSet(objects, program)
    try:
        new.copy(source, sizes)
        new.publish(sizes)
    finally:
        new.discard()


class _Repository:
    """One repository's blobs, from the start of a scan until `keep`. Raises GitError, OSError."""

    def __init__(self, objects: ObjectStore, program: str, source: Path, index: _Index) -> None:
        self.index = index
        self.sizes: dict[str, int] = {}  # of the blobs on offer
        self.taken: dict[str, int] = {}  # those that the scan uses and the store lacks
        self._objects = objects
        self._program = program
        self._source = source
        self._links: _NewSet | None = None
        self._verified: Future[None] | None = None

    def open(self) -> None:
        """Finds which of the index's blobs exist. They are linked first, as `git gc` may be running."""
        new = {}
        for blob, found in self.index.entries.values():
            if pack_set := self._objects.packs.holding(blob):
                self.sizes[blob] = pack_set.sizes[blob]
            else:
                new[blob] = found[-1]
        if not _is_worthwhile(new.values()):
            return
        git = self._link(new) or StoreGit(self._program, self._objects.folder, self._source)
        answers = git.run("cat-file", "--batch-check", "--buffer", feed=id_lines(new)).decode()
        self.sizes.update((blob, int(size)) for blob, size in re.findall(r"(\w{40}) blob (\d+)\n", answers))

    def _link(self, ids: Collection[str]) -> StoreGit | None:
        """Hard-links the repository's objects into a new pack set, and returns a git that reads them.

        None if they must be copied instead: they are on another disk, or partly another repository's.
        """
        if (self._source / "info" / "alternates").exists():
            return None
        self._links = _NewSet(self._objects, self._program)
        try:
            self._links.link(self._source, ids)
        except OSError:
            return None
        thread = ThreadPoolExecutor(1, "checkpoints-verifying")
        self._verified = thread.submit(self._links.verify)
        thread.shutdown(wait=False)
        return self._links.git

    def keep(self) -> None:
        if self._links and self._verified and _is_worthwhile(self.taken.values()):
            self._verified.result()
            self._links.publish(self.taken, self._source)
        elif self.taken:
            _copy_set(self._objects, self._program, self._source, self.taken)

    def close(self) -> None:
        if self._links:
            self._links.discard()


class GitObjects:
    """Supplies one scan with the blobs that git already has. None is safe until `keep` returns True.

    It also collects the scan's trees, since one pack is far quicker to write than a file for each. `is_new`:
    the workspace has not been scanned before. Otherwise git is asked only if much has changed.
    """

    def __init__(self, objects: ObjectStore, workspace: Workspace, is_new: bool) -> None:
        self._objects = objects
        self._workspace = workspace
        self._patience = 0 if is_new else _READ_BEFORE_ASKING
        self._waiting: list[GitLayout] = []
        self._repositories: list[_Repository] = []
        self._by_path: dict[str, _Repository] = {}
        self._large_sizes: set[int] = set()
        self._trees: dict[str, tuple[str, bytes]] = {}

    def add(self, layout: GitLayout) -> None:
        """Adds a repository as a source of blobs, if it is a workspace root's or one of its submodules.

        Any other is ignored, since a command may have written its index.
        """
        roots = filter(None, map(GitLayout.at, self._workspace.roots))
        if any(layout.git_dir.is_relative_to(root.common_dir) for root in roots):
            self._waiting.append(layout)
            self._open_waiting()

    def _open_waiting(self) -> None:
        while self._waiting and self._patience <= 0:
            layout = self._waiting.pop()
            with suppress(GitError, OSError):
                index, program = _Index(self._workspace, layout), git_program(self._workspace)
                repository = _Repository(self._objects, program, layout.common_dir / "objects", index)
                self._repositories.append(repository)
                repository.open()
                if repository.sizes:
                    self._by_path.update(dict.fromkeys(index.entries, repository))
                    self._large_sizes.update(it for it in repository.sizes.values() if it > MAX_SHARED_BYTES)

    def may_have(self, found: os.stat_result) -> bool:
        """Whether this is probably a large tracked file, which is then too quick to store to be deferred."""
        return found.st_size in self._large_sizes

    def blob_of(self, path: str, found: os.stat_result) -> str:
        """The id of the blob that a file which is about to be read may equal, or ""."""
        if self._waiting:
            self._patience -= found.st_size + _FILE_COST
            self._open_waiting()
        return self._offered(path, found)

    def take_unchanged(self, path: str, found: os.stat_result) -> str | None:
        """Takes the file's blob, if git's index confirms that they are the same."""
        if (blob := self._offered(path, found)) and self._by_path[path].index.vouches(path, found):
            self.take(path, blob)
            return blob
        return None

    def _offered(self, path: str, found: os.stat_result) -> str:
        if repository := self._by_path.get(path):
            blob = repository.index.entries[path][0]
            if repository.sizes.get(blob) == found.st_size:
                return blob
        return ""

    def take(self, path: str, blob: str) -> None:
        """Notes that the checkpoint uses the file's blob."""
        if not self._objects.packs.holding(blob):
            repository = self._by_path[path]
            repository.taken[blob] = repository.sizes[blob]

    def write(self, kind: str, data: bytes) -> str:
        if not self._by_path or len(data) > BLOCK_BYTES:
            return self._objects.write(kind, data)
        object_id = digest(framed(kind, data))
        if self._objects.packs.holding(object_id):
            return self._objects.write(kind, data)  # which writes only if that copy is damaged
        self._trees[object_id] = kind, data
        return object_id

    def keep(self) -> bool:
        """Stores what the scan took and wrote. If this returns False, scan again without git."""
        try:
            for repository in self._repositories:
                repository.keep()
            self._keep_trees()
        except (GitError, OSError):
            return False
        return True

    def _keep_trees(self) -> None:
        if len(self._trees) < _MIN_PACKED_TREES:
            for kind, data in self._trees.values():
                self._objects.write(kind, data)
            return
        new = _NewSet(self._objects, git_program(self._workspace))
        try:
            pack = b"".join(pack_pieces(len(self._trees), self._trees.values(), level=0))
            new.git.run("index-pack", "--stdin", feed=pack)
            new.publish({item: len(data) for item, (_, data) in self._trees.items()})
        finally:
            new.discard()

    def close(self) -> None:
        for repository in self._repositories:
            repository.close()


def keep_only(objects: ObjectStore, pack_set: PackSet, kept: Collection[str]) -> None:
    """Drops all but the `kept` objects from a pack set.

    Those in a pack that is shared with the user's repository stay on disk, but leave the manifest.
    """
    manifest = pack_set.manifest
    sizes = {item: size for item, size in pack_set.sizes.items() if item in kept}
    loose = {item: size for item, size in manifest.loose.items() if item in sizes}
    objects.add_pack_set(pack_set.folder, manifest._replace(sizes=sizes, loose=loose))
    objects.flush()
    for item in manifest.loose.keys() - loose.keys():
        Path(loose_path(pack_set.folder, item)).unlink(missing_ok=True)
    if not manifest.source:
        _repack(objects, pack_set, sizes)


def repack_orphans(objects: ObjectStore, only_unshared: bool = False) -> None:
    """Replaces packs that the repository has dropped, as after `git gc`, with just the objects in use.

    That frees their space, and forgets history that the user has removed. A failure leaves them as they are.
    `only_unshared` spares packs that have other links, such as from other stores, as that would free nothing.
    """
    with suppress(CheckpointError), objects.locked():
        for pack_set in objects.packs:
            if pack_set.is_orphaned and pack_set.sizes and not (only_unshared and pack_set.is_shared):
                _repack(objects, pack_set, pack_set.sizes)


def _repack(objects: ObjectStore, pack_set: PackSet, sizes: dict[str, int]) -> None:
    with suppress(GitError, OSError):
        _copy_set(objects, pack_set.git.program, pack_set.folder, sizes)
        objects.flush()
        objects.remove_pack_set(pack_set.folder)
