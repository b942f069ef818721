"""Everything that a session's tools work with."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from agent_tui_sandboxes.capabilities import Capabilities
from agent_tui_sandboxes.checkpoints.protection import Protection
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sandboxes.files.sandbox_files import SandboxFiles
from agent_tui_sandboxes.git.commit import Committer
from agent_tui_sandboxes.network.gateway import Gateway
from agent_tui_sandboxes.protocol import Sandbox
from agent_tui_sandboxes.secrets.hidden_files import SecretFiles
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.shell.handle import Shell
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_tools.base import Context
from agent_tui_tools.registry import Registry

from .changes.recorder import Recorder


@dataclass(frozen=True)
class ToolEnvironment:
    """The sandbox, file and shell handles, checkpoints and secret filters of one agent."""

    workspace: Workspace
    capabilities: Capabilities
    sandbox: Sandbox
    host: Sandbox
    gateway: Gateway | None  # None without a sandbox
    files: Files
    shell: Shell
    committer: Committer
    registry: Registry
    checkpoints: Checkpoints
    protection: Protection
    recorder: Recorder
    secrets: SecretFiles
    redactor: Redactor
    starts_slowly: bool  # whether the sandbox may first have an image to fetch or a set-up command to run
    # Starts the sandbox for `Shell.early`. None with no sandbox, or if a set-up command would run again.
    start_early: Callable[[], Awaitable[None]] | None = None
    sandbox_files: SandboxFiles | None = None
    summarise: Callable[[], list[str]] = list  # the toolchains and environments, for the model. Blocking
    # Shared with sub-agents. Steps that can write take turns, so that each checkpoint has one author.
    writer: asyncio.Lock = field(default_factory=asyncio.Lock)

    def context(
        self,
        step: int,
        capabilities: Capabilities,
        seen: Mapping[str, str],
        emit: Callable[[str], None] = lambda _: None,
        services: Sequence[object] = (),
    ) -> Context:
        """What one tool call is given, limited to these capabilities."""
        return Context(
            step=step,
            files=self.files.narrowed(capabilities),
            shell=self.shell.narrowed(capabilities),
            committer=self.committer,
            registry=self.registry,
            seen=seen,
            emit=emit,
            publish=self.gateway.publish if self.gateway else None,
            services=services,
            sandbox_files=self.sandbox_files,
        )

    async def close(self) -> None:
        """Closes the shell first and the checkpoints last, each even if an earlier one fails."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, self.secrets.close)
            for part in (
                self.checkpoints,
                self.recorder,
                self.protection,
                self.gateway,
                self.host,
                self.sandbox,
                self.shell,
            ):
                if part:
                    stack.push_async_callback(part.close)
