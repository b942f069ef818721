"""git for the repositories that evals make and fetch. Blocking."""

import fcntl
import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from agent_tui_sandboxes.checkpoints.coverage import CACHES, DEPENDENCIES
from agent_tui_sandboxes.git.host_git import GitError, git_program, run_git
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.workspace import Workspace

from .errors import EvalError
from .storage import evals_folder

_SECONDS = 1800
# No settings of the user's, and a fixed author and time: the same files make the same commit anywhere.
_NEUTRAL = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "HOME": os.devnull,
    "XDG_CONFIG_HOME": os.devnull,
    **{f"GIT_{who}_NAME": "agent-tui" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "eval@example.invalid" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_DATE": "2000-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")},
}
_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


def git(folder: Path, *arguments: str | Path, feed: bytes = b"", index: Path | None = None) -> bytes:
    environment = {"PATH": os.environ.get("PATH", os.defpath), **_NEUTRAL}
    if index:
        environment["GIT_INDEX_FILE"] = str(index)
    return _run(folder, arguments, feed, environment)


def git_as_user(folder: Path, *arguments: str | Path) -> bytes:
    """With the user's settings, which a fetch needs for its credentials and proxies."""
    environment = {name: value for name, value in os.environ.items() if name not in _PLACES}
    return _run(folder, arguments, b"", environment | {"GIT_TERMINAL_PROMPT": "0"})


def init_repository(folder: Path, bare: bool = False) -> None:
    """A repository that takes files byte for byte, and passes over what tools leave behind."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main", *(["--bare"] if bare else []))
    info = folder / ("info" if bare else ".git/info")
    info.mkdir(exist_ok=True)
    (info / "attributes").write_text("* -text -ident -filter -working-tree-encoding\n")
    (info / "exclude").write_text("".join(f"{name}\n" for name in (*CACHES, *DEPENDENCIES, ".DS_Store")))


def names_in(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def as_feed(names: list[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))


def _run(folder: Path, arguments: tuple[str | Path, ...], feed: bytes, environment: dict[str, str]) -> bytes:
    command = ["-c", "gc.auto=0", "-c", "maintenance.auto=false", *map(str, arguments)]
    try:
        program = git_program(Workspace(folder, folder))
        # Ctrl+C must stop the evaluation, not count as a failure of git.
        return run_git(
            program, command, folder, _SECONDS, feed=feed, environment=environment, own_session=True
        )
    except GitError as error:
        raise EvalError(
            Redactor.from_environment().redact(os.fsencode(str(error)).decode(errors="replace"))
        ) from error


def export_commit(url: str, commit: str, target: Path) -> None:
    """Writes the commit's files, and nothing of its history: later commits may hold the answer."""
    cache = evals_folder("sources") / hashlib.sha256(url.encode()).hexdigest()[:16]
    with cache.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "info" / "exclude").exists():
            init_repository(cache, bare=True)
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
