"""Makes a repository out of a scratch folder of our own."""

import os
from pathlib import Path

from ..workspace import Workspace
from .host_git import GitError, import_git

_VARIABLES = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_IDENTITY = ("-c", "user.name=agent-tui", "-c", "user.email=demo@example.invalid")


def create_repository(folder: Path, message: str) -> None:
    """Commits what is in the folder. Without git, it stays a plain folder."""
    try:
        git = import_git(Workspace(folder, folder)).Git(folder)
    except GitError:
        return
    places = {"GIT_DIR": str(folder / ".git"), "GIT_INDEX_FILE": str(folder / ".git" / "index")}
    variables = _VARIABLES | places | {"GIT_WORK_TREE": str(folder)}
    for arguments in (("init", "-b", "main"), ("add", "-A"), ("commit", "-m", message)):
        git.execute([git.GIT_PYTHON_GIT_EXECUTABLE, *_IDENTITY, *arguments], env=variables)
