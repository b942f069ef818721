"""A few lines about the repository, for the system prompt."""

import asyncio
from dataclasses import dataclass

from ..workspace import Workspace
from .host_git import GitError, HostGit, open_git
from .layout import GitLayout

MAX_CHANGES = 15
MAX_COMMITS = 5
_STATE_SECONDS = 5
LINE_LENGTH = 120


@dataclass(frozen=True)
class GitState:
    branch: str | None
    summary: str


async def git_state(workspace: Workspace) -> GitState | None:
    """None in a plain folder. Where git is missing, slow or failing, the summary has the branch alone."""
    return await asyncio.to_thread(_state, workspace)


def _state(workspace: Workspace) -> GitState | None:
    layout = GitLayout.at(workspace.root)
    if layout is None:
        return None
    lines = [f"Branch: {layout.branch or 'unknown'}"]
    if layout.operation:
        lines.append(f"A {layout.operation} is in progress.")
    try:
        with open_git(workspace, layout, _STATE_SECONDS) as git:
            lines += _commits(git)
            lines += _changes(git)
    except (GitError, OSError):
        lines.append("The state of the files could not be read.")
    return GitState(layout.branch, "\n".join(line[:LINE_LENGTH] for line in lines))


def _commits(git: HostGit) -> list[str]:
    if git.commit_id("HEAD") is None:
        return ["No commits yet."]
    return ["Latest commits:", *git.items("log", "-z", f"-{MAX_COMMITS}", "--format=  %h %s")]


def _changes(git: HostGit) -> list[str]:
    # Looking inside a submodule would start a git that reads that submodule's own config.
    status = git.run("-c", "core.quotepath=false", "status", "--porcelain", "--ignore-submodules=dirty")
    changes = [f"  {line}" for line in status.splitlines()]
    if len(changes) > MAX_CHANGES:
        changes[MAX_CHANGES:] = [f"  and {len(changes) - MAX_CHANGES} more"]
    return ["Uncommitted changes:", *changes] if changes else ["No uncommitted changes."]
