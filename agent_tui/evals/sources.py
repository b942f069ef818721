"""Fetches the commits that tasks start from, once. All of it blocks."""

import fcntl
import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

from .errors import EvalError
from .git import create, git, git_as_user
from .places import evals_folder


def export_commit(url: str, commit: str, target: Path) -> None:
    """Writes the commit's files, and nothing of its history: later commits may hold the answer."""
    cache = evals_folder("sources") / hashlib.sha256(url.encode()).hexdigest()[:16]
    with cache.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "info" / "exclude").exists():
            create(cache, bare=True)
        if not _has(cache, commit):
            _fetch(cache, url, commit)
    with tempfile.TemporaryDirectory(prefix="agent-tui-index-") as scratch:
        places = (f"--git-dir={cache}", f"--work-tree={target}")
        git(target, *places, "read-tree", "--reset", "-u", commit, index=Path(scratch, "index"))


def _fetch(cache: Path, url: str, commit: str) -> None:
    fetch = (f"--git-dir={cache}", "fetch", "--quiet", "--no-tags")
    # Not every server hands out a single commit, and none by a shortened hash.
    with suppress(EvalError):
        git_as_user(cache, *fetch, "--depth=1", "--", url, f"{commit}:refs/kept/{commit}")
        return
    deepen = ["--unshallow"] if (cache / "shallow").exists() else []
    git_as_user(cache, *fetch, *deepen, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    if not _has(cache, commit):
        raise EvalError(f"The task's repository has no commit {commit}.")


def _has(cache: Path, commit: str) -> bool:
    found = git(cache, f"--git-dir={cache}", "cat-file", "--batch-check", feed=f"{commit}^{{tree}}".encode())
    return b" tree " in found
