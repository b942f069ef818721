"""Makes a launcher for a front end that is told its folder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_tui.config.loader import load_config
from agent_tui.config.redaction import masked_text
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Model
from agent_tui.util.text import one_line
from agent_tui_sandboxes.git.worktrees import Worktree
from agent_tui_sandboxes.workspace import Workspace

from .launcher import Launcher
from .worktrees import WorktreeLauncher


def launcher_in(
    folder: Path,
    settings: Mapping[str, Any],
    model: Model,
    batch: bool = False,
    sandbox_optional: bool = False,
) -> Launcher:
    """`settings` count as flags. One of our worktrees keeps the settings of its origin."""
    folder = folder.expanduser()
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the one that the agent should work in.")
    workspace = Workspace.around(folder)
    worktree = Worktree.at(workspace.root)
    if worktree:
        inside = workspace.display(workspace.start)
        workspace = replace(workspace, root=worktree.origin, start=worktree.origin / inside)
    flags = {key: value for key, value in settings.items() if value is not None}
    launcher = Launcher(load_config(workspace.root, flags, batch), workspace, model, sandbox_optional)
    return WorktreeLauncher(launcher, worktree) if worktree else launcher


def untrusted_warning(launcher: Launcher) -> str | None:
    if not launcher.untrusted:
        return None
    wishes = one_line(masked_text("; ".join(launcher.untrusted)), 400)
    return f"Left out until you run `agent-tui` in {launcher.config.root} and trust its config: {wishes}"
