"""Looks after the workspace's secrets while commands run."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from ..workspace import Workspace
from .files import SecretFiles
from .rescue import Rescue

Ending = Callable[[], Awaitable[list[str]]]


class SecretGuard:
    def __init__(self, workspace: Workspace, secrets: SecretFiles, rescue_folder: Path) -> None:
        self._workspace = workspace
        self._secrets = secrets
        self._rescue_folder = rescue_folder

    async def before_command(self, isolated: bool, in_background: bool) -> Ending:
        """Returns what to call after the command. That gives notes for its output."""
        rescue = await asyncio.to_thread(self._hold, isolated)

        def after_command() -> list[str]:
            if rescue.is_empty:
                self._secrets.refresh()  # for the step's diff
                return []
            # In the hours that a server runs, it is likelier the user who deletes a file.
            return rescue.finish(self._secrets.present(), put_back=not in_background)

        return lambda: asyncio.to_thread(after_command)

    def _hold(self, isolated: bool) -> Rescue:
        """In a sandbox, a hidden file is a mount point, which cannot be removed."""
        present = self._secrets.present()
        exposed = [path for path in present if not (isolated and self._secrets.is_hidden(path))]
        return Rescue(self._workspace, self._rescue_folder, exposed)
