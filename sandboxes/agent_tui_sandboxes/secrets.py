"""Decides which files are hidden from the file tools and the shell."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .repository.host_git import GitError, open_git
from .repository.layout import Layout
from .secret_names import DEPENDENCY_FOLDERS, TOOLCHAIN_SETTINGS, holds_secret, is_secret_path
from .workspace import Workspace

__all__ = ["SecretFiles", "is_secret_path"]

# Toolchains keep credentials at their top or in `etc`, and are far too large to walk whole.
TOOLCHAIN_DEPTH = 2
_Identity = tuple[int, int, int, int]


class SecretFiles:
    """`opens` and `denied` are asked about paths as `Workspace.display` gives them."""

    def __init__(
        self, workspace: Workspace, opens: Callable[[str], bool], denied: Callable[[str], bool]
    ) -> None:
        self._workspace = workspace
        self._opens = opens
        self._denied = denied
        # Settled now: a command could unhide a secret by making a repository that tracks it.
        self._repositories = [layout for layout in map(Layout.at, workspace.roots) if layout]
        self._tracked: dict[Path, tuple[_Identity | None, frozenset[str]]] = {}
        # A secret stays one under another name: a hard link, a link's target, a folder that was moved.
        self._known: dict[_Identity, Path] = {}

    def is_hidden(self, path: Path) -> bool:
        names = {path, Path(os.path.realpath(path))}
        if any(self._denied(self._workspace.display(name)) for name in names):
            return True
        if self._known and (original := self._known.get(_identity(path) or (0, 0, 0, 0))):
            return not self._is_opened(original) and not self._is_tracked(original)
        return any(self._is_secret(name) and not self._is_opened(name) for name in names)

    def find(self, folders: Sequence[Path]) -> list[Path]:
        """The files to hide in these folders, links resolved. Blocks."""
        denied: list[Path] = []
        secrets: list[Path] = []
        for folder in folders:
            if not self._in_workspace(folder):
                secrets += _toolchain_secrets(folder)
            elif not any(parent in folders and self._in_workspace(parent) for parent in folder.parents):
                self._scan(folder, secrets, denied)
        secrets = [path for path in secrets if not self._is_opened(path)]
        found = {Path(os.path.realpath(path)) for path in (*secrets, *denied, *self._aliases(secrets))}
        return sorted(path for path in found if any(path.is_relative_to(folder) for folder in folders))

    def _scan(self, folder: Path, secrets: list[Path], denied: list[Path]) -> None:
        prefix = f"{self._workspace.root}/"
        for entry in _files(str(folder), skipped=DEPENDENCY_FOLDERS):
            shown = entry.path.removeprefix(prefix)
            if self._denied(shown):
                denied += [Path(entry.path)] if entry.is_file() else []
            elif is_secret_path(shown) and self._is_secret(Path(entry.path)):
                secrets.append(Path(entry.path))

    def _aliases(self, secrets: Sequence[Path]) -> list[Path]:
        """Remembers the secrets, and finds their other names. That takes a full walk, but is rare."""
        known = {identity: path for path in secrets if (identity := _identity(path))}
        wanted = {identity: path for identity, path in known.items() if _link_count(path) > 1}
        for identity, path in self._known.items():
            if _identity(path) == identity:
                known.setdefault(identity, path)
            elif identity not in known and not self._is_opened(path):
                wanted[identity] = path
        inodes = {identity[1] for identity in wanted}
        aliases = []
        for root in self._workspace.roots if wanted else ():
            for entry in _files(str(root), skipped=frozenset({".git"})):
                if entry.inode() in inodes and (found := _identity(Path(entry.path))) in wanted and found:
                    aliases.append(Path(entry.path))
                    known[found] = wanted[found]
        self._known = known
        return aliases

    def _in_workspace(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self._workspace.roots)

    def _is_opened(self, path: Path) -> bool:
        names = (path, Path(os.path.realpath(path)))
        return any(self._opens(self._workspace.display(name)) for name in names)

    def _is_secret(self, path: Path) -> bool:
        if not is_secret_path(self._workspace.display(path)) or not holds_secret(path):
            return False
        return not self._is_tracked(path) and not self._is_tracked(Path(os.path.realpath(path)))

    def _is_tracked(self, path: Path) -> bool:
        layout = self._repository_of(path)
        if layout is None:
            return False
        index = _identity(layout.git_dir / "index")
        if layout.root not in self._tracked or self._tracked[layout.root][0] != index:
            try:
                with open_git(self._workspace, layout, seconds=10) as git:
                    names = frozenset(git.items("ls-files", "-z"))
            except (GitError, OSError):
                names = frozenset()
            self._tracked[layout.root] = (index, names)
        return path.relative_to(layout.root).as_posix() in self._tracked[layout.root][1]

    def _repository_of(self, path: Path) -> Layout | None:
        """A nested repository counts only as a submodule, whose index lies in the read-only `.git` above."""
        outer = next((layout for layout in self._repositories if path.is_relative_to(layout.root)), None)
        if outer is None:
            return None
        for folder in path.parents:
            if folder == outer.root:
                break
            inner = Layout.at(folder)
            if inner and inner.git_dir.is_relative_to(outer.common_dir):
                return inner
        return outer


def _identity(path: Path) -> _Identity | None:
    """Inode numbers alone are reused too readily."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size


def _link_count(path: Path) -> int:
    try:
        return path.stat().st_nlink
    except OSError:
        return 0


def _files(top: str, skipped: frozenset[str], depth: int = -1) -> Iterator[os.DirEntry[str]]:
    """Everything but folders, without following links."""
    waiting = [(top, depth)]
    while waiting:
        folder, left = waiting.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry
            elif left != 1 and entry.name not in skipped:
                waiting.append((entry.path, left - 1))


def _toolchain_secrets(folder: Path) -> list[Path]:
    entries = _files(str(folder), DEPENDENCY_FOLDERS, TOOLCHAIN_DEPTH)
    paths = [Path(it.path) for it in entries if it.name in TOOLCHAIN_SETTINGS or is_secret_path(it.path)]
    return [path for path in paths if holds_secret(path)]
