"""The folders that the agent works in."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# The agent may read these, at any depth, but never write them: they decide what runs on the host.
PROTECTED_NAMES = (".git", ".agent-tui")


def is_within(path: Path, folder: Path) -> bool:
    """`Path.is_relative_to` for absolute paths, many times quicker."""
    return path.parts[: len(folder.parts)] == folder.parts


@dataclass(frozen=True)
class Workspace:
    """The project's root and any added folders. All paths are absolute, with links resolved."""

    root: Path  # the repository's top, or the plain folder that the user started in
    start: Path  # where the user started, at or under the root
    added: tuple[Path, ...] = ()

    @classmethod
    def around(cls, folder: Path, added: Iterable[Path] = ()) -> "Workspace":
        """The workspace for a starting folder: its repository if it is in one, else the folder itself."""
        start = folder.resolve()
        home = Path.home().resolve()
        # A dotfiles repository in the home folder must not turn all of home into the workspace.
        candidates = [start, *(parent for parent in start.parents if not home.is_relative_to(parent))]
        root = next((place for place in candidates if (place / ".git").exists()), start)
        return cls(root, start, tuple(path.resolve() for path in added))

    @property
    def roots(self) -> tuple[Path, ...]:
        return (self.root, *self.added)

    @property
    def is_repository(self) -> bool:
        return (self.root / ".git").exists()

    @property
    def identity(self) -> str:
        """An id that survives moving or renaming the repository. Empty for a plain folder."""
        try:
            # git writes this file once. Inode numbers alone are reused too readily.
            written = (self.root / ".git" / "description").stat()
        except OSError:
            return ""
        return f"{written.st_ino}:{written.st_mtime_ns}"

    def contains(self, path: Path) -> bool:
        """Whether a path is at or under one of the roots. Links are not resolved."""
        return any(is_within(path, root) for root in self.roots)

    def display(self, path: Path) -> str:
        """How a path is shown and matched by rules: relative to the root if under it, else absolute."""
        if not is_within(path, self.root):
            return str(path)
        return "/".join(path.parts[len(self.root.parts) :]) or "."
