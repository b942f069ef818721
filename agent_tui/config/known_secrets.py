"""Builds the redactor for what leaves the machine: exports, backups, summaries, spans and eval tasks."""

from contextlib import closing
from pathlib import Path

from agent_tui.models.keys import stored_keys
from agent_tui_sandboxes.secrets.hidden_files import SecretFiles
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.workspace import Workspace


def export_redactor(*workspaces: str | Path) -> Redactor:
    """Knows the user's keys and the workspace's secrets, even those that a rule opened. Blocks."""
    redactor = Redactor.from_environment(stored_keys().values())
    for root in map(Path, workspaces):
        if root.is_absolute() and root.is_dir():
            secrets = SecretFiles(Workspace(root, root), lambda _: False, lambda _: False, redactor.add_all)
            with closing(secrets):
                secrets.present()
    return redactor
