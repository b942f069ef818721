"""Works out the commit that some paths would make, in an index of its own."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..secrets.file_names import holds_secret, is_secret_path
from .host_git import GitError, HostGit

MAX_FILES = 2000
ON_HOST = "Ask to run `git commit` with `on_host` instead."


def repository_path(git: HostGit, name: str) -> str:
    """Relative to the root, with `..` and linked folders resolved. A link itself stays a link."""
    path = Path(os.path.normpath(git.layout.root / name))
    path = Path(os.path.realpath(path.parent), path.name)
    if not path.is_relative_to(git.layout.root):
        raise GitError(f"{name} is outside the repository.")
    return path.relative_to(git.layout.root).as_posix()


def changed_files(git: HostGit, paths: Sequence[str]) -> list[str]:
    """The files at or under these paths that may differ from HEAD. Refuses those we must not commit."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
    files = list(dict.fromkeys(entry[3:] for entry in git.items("status", *options, "--", *paths)))
    if len(files) > MAX_FILES:
        raise GitError(f"That is {len(files)} files, and the limit is {MAX_FILES}. Name fewer. {ON_HOST}")
    tracked = set(git.items("ls-files", "-z", "--", *paths))
    for name in dict.fromkeys([*paths, *files]):
        if name not in tracked and is_secret_path(name) and holds_secret(git.layout.root / name):
            raise GitError(f"{name} is a secret file, and is never committed. Name the other files.")
        if name.endswith("/"):
            raise GitError(f"{name} is a repository of its own. Name the other files.")
    known = {place for file in (*files, *tracked) for place in (file, *map(str, Path(file).parents))}
    for name in paths:
        if name not in known:
            exists = os.path.lexists(git.layout.root / name)
            why = "is ignored by git, empty, or in another repository" if exists else "does not exist"
            raise GitError(f"{name} {why}. Paths start at the repository's root.")
    _refuse_filtered(git, files)
    return files


def needed_filters(git: HostGit, files: Sequence[str]) -> dict[str, str]:
    """The filter of each file that has one, whether or not this machine has set it up.

    Skipping a filter could commit in the clear what git-crypt would encrypt, or a broken LFS pointer.
    """
    found = git.items("check-attr", "-z", "--stdin", "filter", feed=_joined(files))
    drivers = zip(found[::3], found[2::3], strict=True)
    return {name: driver for name, driver in drivers if driver not in ("unspecified", "unset", "set")}


def _refuse_filtered(git: HostGit, files: Sequence[str]) -> None:
    for name, driver in needed_filters(git, files).items():
        is_set_up = any(f"filter.{driver}.{kind}" in git.settings for kind in ("clean", "process"))
        if is_set_up or driver == "lfs" or "crypt" in driver:  # a run's own clone has no filter set up
            raise GitError(f"{name} needs the git filter {driver!r}, which is not run from here. {ON_HOST}")


def stage(git: HostGit, index: Path, parent: str | None, files: Sequence[str]) -> str:
    """Fills a new index with the parent and these files as they are now. Returns its tree."""
    git = git.with_variables(GIT_INDEX_FILE=str(index))
    git.run("read-tree", parent or "--empty")
    # Unlike `git add`, this never starts git inside a nested repository.
    git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=_joined(files))
    return git.run("write-tree", "--missing-ok").strip()


def copy_to_real_index(git: HostGit, index: Path, files: Sequence[str]) -> None:
    """Brings these files' entries up to date, and leaves whatever else is staged."""
    entries = git.with_variables(GIT_INDEX_FILE=str(index)).items("ls-files", "--stage", "-z")
    by_name = {entry.partition("\t")[2]: entry for entry in entries}
    git.run("update-index", "--force-remove", "-z", "--stdin", feed=_joined(set(files) - by_name.keys()))
    git.run("update-index", "-z", "--index-info", feed=_joined(by_name[n] for n in files if n in by_name))


def _joined(items: Iterable[str]) -> str:
    return "".join(f"{item}\0" for item in items)
