"""Creates repositories that agent-tui owns: clones, and new ones in temporary folders. Blocking."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from ..workspace import Workspace
from .host_git import GitError, HostGit, git_program, host_path, run_git
from .layout import GitLayout

_URL = re.compile(r"(https?|ssh|git|file)://\S.*|\w[\w.-]*@\w[\w.-]*:\S.*")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_SECONDS = 1800
_VARIABLES = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_IDENTITY = ("-c", "user.name=agent-tui", "-c", "user.email=demo@example.invalid")


def is_url(text: str) -> bool:
    return bool(_URL.fullmatch(text))


def holds_password(text: str) -> bool:
    try:
        return is_url(text) and bool(urlsplit(text).password)
    except ValueError:
        return False


def fetch(clone: Path, source: str, revision: str) -> str:
    """Fetches a branch, tag or full commit id into the clone, creating that if needed. Returns the commit.

    git runs with the user's own settings, for their credentials. That is safe, because no sandbox can write
    to the clone's.
    """
    layout = GitLayout(clone, clone / ".git", clone / ".git")
    workspace = Workspace(clone, clone)
    variables = {
        "PATH": host_path(workspace),
        "GIT_DIR": str(layout.git_dir),
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    }
    git = HostGit(workspace, layout, clone, _SECONDS, variables)
    if GitLayout.at(clone) is None:
        clone.mkdir(mode=0o700, exist_ok=True)
        git.with_variables(GIT_WORK_TREE=str(clone)).run("init", "--quiet", "--template=")
    if _COMMIT.fullmatch(revision) and git.commit_id(f"refs/bases/{revision}"):
        return revision
    if revision.startswith(("-", "+", "^")) or re.search(r"[\s:*]", revision):
        raise GitError(f"{revision!r} cannot name a branch, tag or commit.")
    try:
        git.run("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--update-shallow", "--", source, revision)
    except GitError as error:
        raise GitError(f"{revision} could not be fetched from {source}. {error}") from error
    commit = git.run("rev-parse", "FETCH_HEAD^{commit}").strip()
    git.run("update-ref", f"refs/bases/{commit}", commit)  # so that the next fetch brings only what is new
    return commit


def create_repository(folder: Path, message: str) -> None:
    """Makes the folder a git repository and commits its files. Does nothing if git is missing."""
    try:
        program = git_program(Workspace(folder, folder))
    except GitError:
        return
    places = {"GIT_DIR": str(folder / ".git"), "GIT_INDEX_FILE": str(folder / ".git" / "index")}
    variables = os.environ | _VARIABLES | places | {"GIT_WORK_TREE": str(folder)}
    for arguments in (("init", "-b", "main"), ("add", "-A"), ("commit", "-m", message)):
        run_git(program, [*_IDENTITY, *arguments], folder, _SECONDS, environment=variables)
