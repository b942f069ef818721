"""Reads which files git tracks, and their content. Blocking.

Tracked content is not treated as secret, since any command can run `git show`.
"""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from ..git.host_git import GitError, open_git
from ..git.layout import GitLayout
from ..git.racy_index import without_racy_entries
from ..workspace import Workspace
from .changed_files import Identity, identity_of

_SECONDS = 10


@dataclass(frozen=True)
class _Index:
    stamp: Identity | None = None
    blobs: dict[str, str] = field(default_factory=dict)  # by absolute path
    unchanged: frozenset[str] = frozenset()  # as of the time of reading


class TrackedFiles:
    """The index of each repository in the workspace, read again when it changes."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # Fixed now: a command may have made a repository that appears later.
        self._outer = [layout for layout in map(GitLayout.at, workspace.roots) if layout]
        self._indexes: dict[GitLayout, _Index] = {layout: _Index() for layout in self._outer}
        self._layouts: dict[str, GitLayout | None] = {}  # by folder

    def reload(self) -> set[str] | None:
        """Reads changed indexes. Returns the files that no longer match them, or None if none has changed."""
        stale = [
            it for it, index in self._indexes.items() if index.stamp != identity_of(it.git_dir / "index")
        ]
        if not stale:
            return None
        self._layouts.clear()
        left: set[str] = set()
        for layout in stale:
            old, self._indexes[layout] = self._indexes[layout], self._read(layout)
            left |= old.unchanged - self._indexes[layout].unchanged
        return left

    def is_unchanged(self, path: str) -> bool:
        """Whether the file was tracked and unmodified when its index was last read."""
        for index in self._indexes.values():  # quicker than `any`, and this runs for every file
            if path in index.unchanged:
                return True
        layout = self._layout_of(os.path.dirname(path))
        return layout is not None and path in self._indexes[layout].unchanged

    def stored_version(self, path: Path, content: bytes) -> bytes | None:
        """The file's content in the index, or None if untracked. If that equals `content`, git is not run."""
        layout = self._layout_of(str(path.parent))
        blob = self._indexes[layout].blobs.get(str(path)) if layout else None
        if layout is None or blob is None:
            return None
        algorithm = "sha1" if len(blob) == 40 else "sha256"
        if hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest() == blob:
            return content
        try:
            with open_git(self._workspace, layout, _SECONDS) as git:
                return os.fsencode(git.run("cat-file", "blob", blob))
        except (GitError, OSError):
            return None

    def _read(self, layout: GitLayout) -> _Index:
        stamp = identity_of(layout.git_dir / "index")
        try:
            with open_git(self._workspace, layout, _SECONDS) as git:
                entries = without_racy_entries(git).items("ls-files", "-z", "-v", "--stage", "--modified")
        except (GitError, OSError):
            entries = []
        blobs, doubtful, top = {}, set(), f"{layout.root}/"
        for entry in entries:
            facts, _, name = entry.partition("\t")
            tag, _, blob, _ = facts.split(" ")
            blobs[path := top + name] = blob
            if tag != "H":  # modified, or marked so that git does not look
                doubtful.add(path)
        return _Index(stamp, blobs, frozenset(blobs.keys() - doubtful))

    def _layout_of(self, folder: str) -> GitLayout | None:
        """The folder's repository.

        A nested one counts only if it is a submodule, whose index is read-only.
        """
        if folder not in self._layouts:
            self._layouts[folder] = self._find_layout(Path(folder))
        return self._layouts[folder]

    def _find_layout(self, folder: Path) -> GitLayout | None:
        outer = next((layout for layout in self._outer if folder.is_relative_to(layout.root)), None)
        if outer is None or folder == outer.root:
            return outer
        inner = GitLayout.at(folder) if os.path.lexists(folder / ".git") else None
        if not (inner and inner.git_dir.is_relative_to(outer.common_dir)):
            return self._layout_of(str(folder.parent))
        if inner not in self._indexes:
            self._indexes[inner] = self._read(inner)
        return inner
