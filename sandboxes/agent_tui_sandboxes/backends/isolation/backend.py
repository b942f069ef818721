"""The interface that the Docker and bubblewrap backends implement."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from agent_tui_sandboxes.shell.runner.connection import RunnerConnection

from .mounts import Mount
from .runtime_folder import RuntimeFolder


class Backend(Protocol):
    """Launches an isolated process with given mounts. `IsolatedSandbox` does the rest."""

    kind: str
    image: str | None  # None stands for the host's own system and toolchains
    user: tuple[int, int]  # the uid and gid inside, which map to the user outside
    limits: str  # the resource limits, described for people
    preamble: str  # shell text that the runner starts with

    async def launch(
        self, mounts: Sequence[Mount], runtime: RuntimeFolder, program: Sequence[str]
    ) -> RunnerConnection:
        """Starts the program as process 1. It sees these mounts, an empty /tmp and no network."""

    def clear_stale(self, stale_folder: Path) -> None:
        """Removes what a killed agent may have left. Blocking."""

    def close(self) -> None: ...
