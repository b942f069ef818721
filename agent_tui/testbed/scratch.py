"""The folder that one run works in."""

import shutil
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui.wiring.stores import chosen_store
from agent_tui_sandboxes.files.walk import Walk
from agent_tui_sandboxes.git.creating import create_repository
from agent_tui_sandboxes.workspace import Workspace

MAX_FILES = 20_000
MAX_BYTES = 500_000_000


def make_workspace(target: Path, origin: Path | None, files: Mapping[str, str | bytes]) -> None:
    """A repository with one commit: the files of `origin` that are not ignored, and then `files`."""
    target.mkdir(parents=True)
    try:
        if origin:
            _copy(origin, target)
        for name, content in files.items():
            path = inside(target, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise UsageError(f"The testbed's folder cannot be made: {error}. Check the files named.") from error
    if any(target.iterdir()):
        create_repository(target, "Start")


def inside(root: Path, name: str) -> Path:
    path = (root / name).resolve() if "\0" not in name else root
    if root not in path.parents or ".git" in path.relative_to(root).parts:
        raise UsageError(f"{name!r} is not a file of the project. Give a path such as src/app.py.")
    return path


def copy_kept_tools(origin: Path, state_folder: Path) -> None:
    with closing(chosen_store()) as store:
        projects = store.query("SELECT id FROM projects WHERE path = ?", str(origin))
    for project in projects:
        kept = paths.project_folder(project["id"]) / "tools"
        if kept.is_dir():
            shutil.copytree(kept, state_folder / "tools")


def _copy(origin: Path, target: Path) -> None:
    found: list[Path] = []
    size = 0
    for path in map(Path, Walk(Workspace(origin, origin), origin, lambda: None).paths()):
        if path.is_file() or path.is_symlink():
            found.append(path)
            size += path.lstat().st_size
        if len(found) > MAX_FILES or size > MAX_BYTES:
            raise UsageError(
                f"{origin} is too large to copy for each run: the limit is {MAX_FILES:,} files and "
                f"{MAX_BYTES // 10**6} MB. Name a smaller folder, or list the large files in .gitignore."
            )
    for path in found:
        copy = target / path.relative_to(origin)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy, follow_symlinks=False)
