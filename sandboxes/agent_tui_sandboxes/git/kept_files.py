"""Keeps a worktree's files that no checkpoint holds, such as secrets, after it is removed. Blocking."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path


def keep(root: Path, names: Iterable[str], folder: Path) -> None:
    """Saves these paths of the worktree in `folder`, replacing its content. No command may be running."""
    shutil.rmtree(folder, ignore_errors=True)
    for name in names:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        for path in _files(root / name) if _is_direct(root / name) else ():
            target = folder / path.relative_to(root)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, target, follow_symlinks=False)
            except FileExistsError:
                pass  # it was named along with its folder
            except OSError:
                shutil.copy2(path, target, follow_symlinks=False)


def kept_names(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in _files(folder))


def put_back(folder: Path, root: Path, dry_run: bool = False) -> tuple[list[str], dict[str, str]]:
    """Copies kept files into a checkout, overwriting nothing. Returns those added, and the conflicts."""
    added, conflicts = [], {}
    for name in kept_names(folder):
        source, target = folder / name, root / name
        if target.is_file() and source.is_file() and filecmp.cmp(source, target, shallow=False):
            continue
        if os.path.lexists(target) or not _is_direct(target):
            conflicts[name] = f"you have your own, and the session's is kept as {source}"
            continue
        try:
            if not dry_run:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, target, follow_symlinks=False)
            added.append(name)
        except OSError as error:
            conflicts[name] = f"{error.strerror}. The session's is kept as {source}"
    return added, conflicts


def _files(path: Path) -> Iterator[Path]:
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for child in path.iterdir():
            yield from _files(child)


def _is_direct(path: Path) -> bool:
    return path.parent.resolve() == path.parent
