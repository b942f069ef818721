"""Ways in which an allowed host command could run something that the agent has put there."""

import os
import shutil
from pathlib import Path

from ..workspace import Workspace
from .path_patterns import is_inside
from .script import Part


def planted(part: Part, cwd: Path, workspace: Workspace) -> str | None:
    """Why this may not be the command that a `host(...)` rule had in mind."""
    if stand_in := _stand_in(part.words[0], workspace):
        return f"On the host, {part.words[0]} is {workspace.display(stand_in)}, which the agent can write."
    if part.program in ("git", "gh") and (nested := _nested_repository(cwd.resolve(), workspace)):
        return (
            f"This runs in {workspace.display(nested)}, a repository whose config the agent may have written."
        )
    return None


def _stand_in(program: str, workspace: Workspace) -> Path | None:
    """A program of the workspace that comes before the machine's own on PATH, as in an active `.venv`."""
    if "/" in program or "\0" in program:
        return None
    folders = [(workspace.root / folder).resolve() for folder in os.get_exec_path()]
    found = [folder / program for folder in folders if shutil.which(folder / program)]
    has_genuine = any(not is_inside(path, workspace) for path in found)
    return found[0] if has_genuine and is_inside(found[0], workspace) else None


def _nested_repository(cwd: Path, workspace: Workspace) -> Path | None:
    for folder in (cwd, *cwd.parents):
        if folder in workspace.roots:
            break
        # A folder with HEAD in it may pass for a bare repository.
        if os.path.lexists(folder / ".git") or os.path.lexists(folder / "HEAD"):
            return folder
    return None
