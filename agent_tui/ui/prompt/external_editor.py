"""Opens text in $VISUAL or $EDITOR."""

import asyncio
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from agent_tui.errors import UsageError
from agent_tui.util.text import decode


async def edit_text(app: App[Any], text: str, suffix: str = ".md") -> str | None:
    """The edited text. If the editor fails, shows a notification and returns None."""
    try:
        command = _editor()
        with tempfile.TemporaryDirectory(prefix="agent-tui-") as folder:
            path = Path(folder, f"draft{suffix}")
            path.write_bytes(text.encode(errors="replace"))
            # The agent works on meanwhile; the batch keeps its output from being drawn over the editor.
            with app.batch_update(), app.suspend():
                status = await asyncio.to_thread(_run, [*command, str(path)])
            if status:
                raise UsageError(f"{command[0]} ended with status {status}, so nothing was changed.")
            return decode(path.read_bytes())
    except (UsageError, OSError, SuspendNotSupported) as error:
        app.notify(str(error), severity="warning", markup=False)
        return None


def _run(command: list[str]) -> int:
    """Runs the editor, and returns its exit code. Never raises, which would leave the app suspended."""
    try:
        return subprocess.call(command)
    except OSError:
        return 126


def _editor() -> list[str]:
    named = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    try:
        choices = [shlex.split(named)] if named else [["nano"], ["vi"]]
    except ValueError:
        choices = []
    for command in choices:
        if shutil.which(command[0]):
            return command
    problem = f"The editor {named!r} was not found" if named else "No editor was found"
    raise UsageError(f"{problem}. Set $VISUAL or $EDITOR to one, such as `vim` or `code --wait`.")
