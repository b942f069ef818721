"""Restores files from a checkpoint. It never writes through a link or into `.git`."""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import SandboxError
from ..files.confinement import FOLDER_FLAGS, is_protected, open_folder, outermost_root
from ..workspace import Workspace
from .contents import stamp
from .coverage import CACHES
from .objects import CheckpointError
from .secret_copies import SecretCopies, is_secret
from .snapshots import Checkpoints
from .trees import EXPECTED, Difference, Entry, Trees, has_content, is_folder, is_ignored, shallow


class Applied(NamedTuple):
    """The checkpoints from before and after a restore, and why each skipped path was skipped."""

    before: str
    after: str
    conflicts: dict[str, str]


def apply_edits(
    checkpoints: Checkpoints, edits: Mapping[str, Difference], moves: Mapping[str, str] | None = None
) -> Applied:
    """Applies the edits between two new checkpoints, skipping files that have changed since. Blocking."""
    root = checkpoints.workspace.root
    stamps = {path: _stamp(root / path) for path in edits}
    before = checkpoints.take(list(edits)).id
    overtaken = {
        path: "it has been changed since the preview"
        for path, edit in edits.items()
        if shallow(checkpoints.trees.find(before, path)) != edit.old
    }
    copies = SecretCopies(checkpoints.objects.folder, checkpoints.session_id)
    writer = FileRestorer(checkpoints.objects.stream, checkpoints.workspace, stamps, copies)
    failures = writer.move(moves or {})
    failures |= writer.write(edit for path, edit in edits.items() if path not in overtaken)
    return Applied(before, checkpoints.take(list(edits)).id, overtaken | failures)


class FileRestorer:
    """Creates, replaces, moves and removes files to match a checkpoint's entries."""

    def __init__(
        self,
        read: Callable[[str], Iterable[bytes]],
        workspace: Workspace,
        stamps: Mapping[str, str | None] | None = None,
        copies: SecretCopies | None = None,
    ) -> None:
        """`stamps` has each path's state at its last checkpoint. A path that has changed since is skipped."""
        self.read = read
        self.copies = copies
        self.stamps = stamps or {}
        self.workspace = workspace

    def write(self, edits: Iterable[Difference]) -> dict[str, str]:
        """Applies as many edits as it can. Returns the reason for each path that failed."""
        ordered = sorted(edits)
        going = [edit for edit in reversed(ordered) if edit.old and not _is_replaceable(edit)]
        coming = [edit for edit in ordered if edit.new]
        folders = [edit for edit in reversed(coming) if is_folder(edit.new)]
        failures: dict[str, str] = {}
        for action, chosen in ((self._remove, going), (self._create, coming), (self._set_mode, folders)):
            for edit in (edit for edit in chosen if edit.path not in failures):
                try:
                    with self._parent(edit.path, create=bool(edit.new)) as (folder, name):
                        action(folder, name, edit)
                except (OSError, ValueError, SandboxError) as error:
                    failures[edit.path] = f"it cannot be written: {_cause(error)}"
        return failures

    def move(self, moves: Mapping[str, str]) -> dict[str, str]:
        """Renames paths, never over an existing one. Returns the failures, like `write`."""
        failures = {}
        for source, target in moves.items():
            try:
                with (
                    self._parent(source) as (old, old_name),
                    self._parent(target, create=True) as (new, name),
                ):
                    if name in os.listdir(new):
                        raise CheckpointError("that name has been taken since")
                    os.rename(old_name, name, src_dir_fd=old, dst_dir_fd=new)
            except (OSError, ValueError, SandboxError) as error:
                failures[source] = f"it cannot be moved back to {target}: {_cause(error)}"
        return failures

    @contextmanager
    def _parent(self, shown: str, create: bool = False) -> Iterator[tuple[int, str]]:
        path = self.workspace.root / shown
        top = outermost_root(path, self.workspace)
        if top is None or any(name == ".." or is_protected(name) for name in path.relative_to(top).parts):
            raise CheckpointError("it lies outside the workspace, or is protected")
        with open_folder(path.parent, self.workspace, create=create) as folder, _writable(folder):
            yield folder, path.name

    def _remove(self, folder: int, name: str, edit: Difference) -> None:
        if is_folder(edit.old):
            _remove_folder(folder, name)
        else:
            if self.copies and edit.old and is_secret(edit.old):
                with open(os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                    self.copies.keep(edit.path, edit.old, file)
            self._require_saved(folder, name, edit)
            os.unlink(name, dir_fd=folder)

    def _require_saved(self, folder: int, name: str, edit: Difference) -> None:
        """Raises if the file has changed since its checkpoint: someone may save it during a large restore."""
        now = _stamp(name, folder)
        if now and edit.path in self.stamps and now != self.stamps[edit.path]:
            raise CheckpointError("it has just been changed")

    def _create(self, folder: int, name: str, edit: Difference) -> None:
        assert edit.new
        if is_folder(edit.new):
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
            return
        temporary = f".agent-tui-{secrets.token_hex(6)}.tmp"
        try:
            if self.copies and is_secret(edit.new):
                content, mode, changed = self.copies.load(edit.path, edit.new)
                _make(folder, temporary, Entry("file", mode=mode), [content])
                os.utime(temporary, ns=(changed, changed), dir_fd=folder, follow_symlinks=False)
            else:
                _make(folder, temporary, edit.new, self.read(edit.new.id))
            self._require_saved(folder, name, edit)
            os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary, dir_fd=folder)
            raise

    def _set_mode(self, folder: int, name: str, edit: Difference) -> None:
        assert edit.new
        descriptor = os.open(name, FOLDER_FLAGS, dir_fd=folder)
        try:
            _inherit_owner(descriptor, folder)
            os.fchmod(descriptor, edit.new.mode)
        finally:
            os.close(descriptor)


def _stamp(path: str | Path, folder: int | None = None) -> str | None:
    with suppress(OSError, ValueError):
        return stamp(os.lstat(path, dir_fd=folder))
    return None


def _cause(error: Exception) -> object:
    return getattr(error, "strerror", None) or error


def _is_replaceable(edit: Difference) -> bool:
    """Whether the new entry can replace the old one atomically, without removing it first."""
    return (has_content(edit.old) and has_content(edit.new)) or (is_folder(edit.old) and is_folder(edit.new))


def _remove_folder(parent: int, name: str) -> None:
    """Removes a folder that is empty but for caches. Left with `__pycache__`, it would stay importable."""
    descriptor = os.open(name, FOLDER_FLAGS, dir_fd=parent)
    try:
        if set(present := os.listdir(descriptor)) <= set(CACHES):
            for cache in present:
                shutil.rmtree(cache, dir_fd=descriptor)
    finally:
        os.close(descriptor)
    os.rmdir(name, dir_fd=parent)


def _make(folder: int, name: str, entry: Entry, content: Iterable[bytes]) -> None:
    if entry.kind == "link":
        os.symlink(b"".join(content), name, dir_fd=folder)
        return
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
        file.writelines(content)
        _inherit_owner(file.fileno(), folder)
        os.fchmod(file.fileno(), entry.mode)


def _inherit_owner(descriptor: int, folder: int) -> None:
    """When run as root, gives a restored file the owner of its folder."""
    if os.geteuid() == 0:
        owner = os.fstat(folder)
        with suppress(OSError):
            os.fchown(descriptor, owner.st_uid, owner.st_gid)


@contextmanager
def _writable(folder: int) -> Iterator[None]:
    mode = stat.S_IMODE(os.fstat(folder).st_mode)
    if mode & stat.S_IWUSR:
        yield
        return
    os.fchmod(folder, mode | stat.S_IWUSR)
    try:
        yield
    finally:
        os.fchmod(folder, mode)


async def reset_to(checkpoints: Checkpoints, target: str) -> list[str]:
    """Resets the workspace to a checkpoint, except for uncovered paths. Returns the paths that failed."""
    written, missed = await checkpoints.in_thread(_reset, checkpoints, target)
    await checkpoints.snapshot(written)  # so that those which git ignores stay in diffs
    return missed


def _reset(checkpoints: Checkpoints, target: str) -> tuple[list[str], list[str]]:
    trees = checkpoints.trees
    hidden = list(_hidden_files(trees, checkpoints.take().id, target))
    differences = list(trees.differences(checkpoints.take(hidden).id, target))
    missed = {it.path for it in differences if _cannot_restore(it, trees)}
    # Keep ignored files that the checkpoint does not have, such as those that a set-up command made.
    wanted = (it for it in differences if it.covered and (it.new or not it.ignored))
    edits = {it.path: it for it in wanted if it.path not in missed}
    missed.update(apply_edits(checkpoints, edits).conflicts)
    written = [path for path, edit in edits.items() if has_content(edit.new) and not is_ignored(edit.new)]
    return [path for path in (*hidden, *written) if path not in missed], sorted(missed)


def _hidden_files(trees: Trees, now: str, target: str) -> Iterator[str]:
    """Files that the target covers but a new snapshot would skip, such as a dependency that a tool edited."""
    for path, old, _ in trees.differences(now, target):
        if old and old.kind == "uncovered" and (entry := trees.find(target, path)):
            found = [(path, entry), *trees.walk(entry, f"{path}/")]
            yield from (name for name, it in found if has_content(it) and not is_ignored(it))


def _cannot_restore(difference: Difference, trees: Trees) -> bool:
    wanted = difference.new
    if wanted and wanted.kind == "uncovered":
        return wanted.why not in EXPECTED and difference.old is None
    if wanted and has_content(wanted):
        return not (difference.covered and trees.objects.has(wanted.id))
    return False
