"""Reads the harmless part of the user's global git settings, for sandboxes and searches."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass

from ..files.confinement import passes_through
from ..workspace import Workspace
from .host_git import GitError, git_program, run_git, user_folder
from .layout import read_text

_HARMLESS = re.compile(r"user\.(name|email)|core\.(autocrlf|eol|quotepath)|init\.defaultbranch")
_SECONDS = 5


@dataclass(frozen=True)
class GitPreferences:
    """The user's harmless git settings and global ignore rules."""

    settings: dict[str, str]
    ignored: str  # the text of the global ignore file


def git_preferences(workspace: Workspace) -> GitPreferences:
    """Reads the user's harmless git settings and global ignore rules. Blocking.

    Skips config files that the agent can write, which could name any file as the ignore file.
    """
    settings = _user_settings(workspace)
    named = settings.get("core.excludesfile", user_folder() / "ignore")
    ignore_file = workspace.root / os.path.expanduser(named)
    ignored = "" if passes_through(ignore_file, workspace) else read_text(ignore_file)
    return GitPreferences(
        {key: value for key, value in settings.items() if _HARMLESS.fullmatch(key)}, ignored
    )


def _user_settings(workspace: Workspace) -> dict[str, str]:
    fields = _listing(workspace).split("\0")[:-1]
    settings = {}
    untouched: dict[str, bool] = {}
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if scope not in ("system", "global"):
            continue
        if origin not in untouched:
            untouched[origin] = not passes_through(workspace.root / origin.removeprefix("file:"), workspace)
        if not untouched[origin]:
            break  # what follows may have been included by it
        key, has_value, value = entry.partition("\n")
        settings[key] = value if has_value else "true"
    return settings


def _listing(workspace: Workspace) -> str:
    """Runs `git config --list`, which executes no setting."""
    with suppress(OSError, GitError):
        arguments = ["config", "--list", "--show-scope", "--show-origin", "-z"]
        return os.fsdecode(run_git(git_program(workspace), arguments, workspace.root, _SECONDS))
    return ""
