"""Where settings and data live."""

import os
from pathlib import Path


def _home() -> Path | None:
    home = os.environ.get("AGENT_TUI_HOME")
    return Path(home).expanduser().absolute() if home else None


def config_folder() -> Path:
    import platformdirs

    return _home() or platformdirs.user_config_path("agent-tui")


def data_folder() -> Path:
    import platformdirs

    return _home() or platformdirs.user_data_path("agent-tui")


def golden_folder() -> Path:
    """The shipped tasks for evals, with their graded files and solutions."""
    return Path(__file__).resolve().parents[1] / "evals" / "golden"


def worktrees_folder() -> Path:
    """Beside our data folder, since no sandbox may see into that."""
    data = data_folder().resolve()
    return data.with_name(f"{data.name}-worktrees").resolve()


def project_folder(project: str) -> Path:
    """A project's own state, such as package caches, standing grants and prompt history."""
    folder = data_folder()
    for name in ("", "projects", project):
        folder = folder / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
