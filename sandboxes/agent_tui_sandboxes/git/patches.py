"""What has been done in a worktree, as a patch for its origin. All of it blocks."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .commit import stage
from .host_git import HostGit
from .worktrees import Worktree


@dataclass(frozen=True)
class Patch:
    content: bytes
    files: list[str]
    lines: int  # added and removed


class Baseline:
    """A worktree's files as they are now. Its objects go to `scratch`, not into the user's repository."""

    def __init__(self, worktree: Worktree, uncommitted: Sequence[str], scratch: Path) -> None:
        self._worktree = worktree
        self._scratch = scratch
        (scratch / "objects").mkdir(parents=True)
        with self._git() as git:
            self._tree = self._stage(git, "HEAD", uncommitted)

    def patch(self, paths: Sequence[str]) -> Patch:
        """How these files have changed since."""
        with self._git() as git:
            diff = ("diff-tree", "-r", "--no-renames", self._tree, self._stage(git, self._tree, paths))
            counts = [entry.split("\t", 2) for entry in git.items(*diff, "--numstat", "-z")]
            content = os.fsencode(git.run(*diff, "--patch", "--binary"))
        # git counts no lines in a binary file.
        lines = sum(int(count) if count.isdigit() else 1 for entry in counts for count in entry[:2])
        return Patch(content, [entry[2] for entry in counts], lines)

    def _stage(self, git: HostGit, parent: str, paths: Sequence[str]) -> str:
        root = self._worktree.root
        files = [name for name in paths if _can_be_staged(root / name)]
        return stage(git, self._scratch / "index", parent, files)

    @contextmanager
    def _git(self) -> Iterator[HostGit]:
        with self._worktree.git(self._worktree.root) as git:
            (self._scratch / "objects" / "info").mkdir(exist_ok=True)
            alternates = self._scratch / "objects" / "info" / "alternates"
            alternates.write_bytes(bytes(git.layout.common_dir / "objects") + b"\n")
            yield git.with_variables(GIT_OBJECT_DIRECTORY=str(self._scratch / "objects"))


def _can_be_staged(path: Path) -> bool:
    """git refuses a folder, and a path behind a link. What has taken a file's place replaces its entry."""
    return path.parent.resolve() == path.parent and (path.is_symlink() or not path.is_dir())


def apply_patch(worktree: Worktree, patch: Path) -> None:
    """To the origin's files: all of it, or nothing and a `GitError`."""
    with worktree.git(worktree.origin) as git:
        git.run("apply", "--whitespace=nowarn", str(patch))
