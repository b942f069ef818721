"""Brings into a new worktree what no commit holds. All of it blocks."""

import os
import shutil
from pathlib import Path

from ..checkpoints.copies import MAX_COPY_BYTES, Relocation, TooLarge, copy_ignored
from ..checkpoints.exclusions import CACHES, DEPENDENCIES
from ..checkpoints.rebuilt import is_rebuilt
from .worktrees import Worktree, uncommitted


def is_by_product(path: str) -> bool:
    return not {*CACHES, *DEPENDENCIES}.isdisjoint(path.split("/"))


def relocation_into(worktree: Worktree) -> Relocation:
    return Relocation({worktree.origin: worktree.root})


def dependency_folders(worktree: Worktree) -> list[str]:
    """The origin's, such as `.venv` and each package's `node_modules`."""
    with worktree.git(worktree.origin) as git:
        untracked = [name.rstrip("/") for name in git.items("ls-files", "-z", "--others", "--directory")]
    return [
        name
        for name in untracked
        if Path(name).name in DEPENDENCIES or os.path.isfile(worktree.origin / name / "pyvenv.cfg")
    ]


def ignored_files(worktree: Worktree) -> list[str]:
    """The worktree's own, but for what tools rebuild. A folder ends in a slash."""
    with worktree.git(worktree.root) as git:
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
        entries = git.items("status", *options, "--ignore-submodules=all")
    names = [entry[3:] for entry in entries if entry.startswith("!! ")]
    return [name for name in names if not (is_by_product(name) or is_rebuilt(str(worktree.root / name)))]


def copy_dependencies(worktree: Worktree, name: str) -> str | None:
    """Says why not, if it fails. A link would let the agent change, and test, the origin's code instead."""
    target = worktree.root / name
    if os.path.lexists(target) or not _is_real_folder(target.parent):
        return None
    try:
        copy_ignored(worktree.origin / name, target, relocation_into(worktree))
    except (TooLarge, OSError) as error:
        shutil.rmtree(target, ignore_errors=True)
        return str(error) or f"it holds more than {MAX_COPY_BYTES >> 30} GB"
    return None


def users_changes(worktree: Worktree) -> list[str]:
    """The origin's uncommitted files."""
    with worktree.git(worktree.origin) as git:
        return [name for name in uncommitted(git) if not name.endswith("/") and not is_by_product(name)]


def copy_changes(worktree: Worktree, names: list[str]) -> None:
    """Makes these files what they are in the origin. No link is followed, on either side."""
    for name in names:
        target = worktree.root / name
        if _is_real_folder(target):
            shutil.rmtree(target)
        elif _is_real_folder(target.parent):
            target.unlink(missing_ok=True)
    for name in names:
        source, target = worktree.origin / name, worktree.root / name
        is_there = _is_real_folder(source.parent) and (source.is_symlink() or source.is_file())
        if is_there and target.parent.resolve() == target.parent:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and path.resolve() == path
