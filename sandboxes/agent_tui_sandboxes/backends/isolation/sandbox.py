"""A sandbox that isolates commands, whichever backend does it."""

import asyncio
import shutil
from collections.abc import Callable
from pathlib import Path

from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.protocol import WRITERS_STOPPED, Command, Process, SandboxSpec
from agent_tui_sandboxes.shell.runner.connection import RunnerConnection

from .backend import Backend
from .instance import SandboxInstance
from .mounts import profile_mounts
from .view import SandboxView


class IsolatedSandbox:
    isolated = True

    def __init__(self, spec: SandboxSpec, backend: Backend) -> None:
        _check(spec)
        self.kind = backend.kind
        self._spec = spec
        self._backend = backend
        self._view = SandboxView(spec, backend)
        self._rooms = {
            read_only: SandboxInstance(spec, backend, self._view, read_only) for read_only in (False, True)
        }

    @property
    def needs_no_preparing(self) -> bool:
        return self._backend.image is None and not self._spec.profile.setup

    @property
    def connections(self) -> list[RunnerConnection]:
        return [link for room in self._rooms.values() for link in room.keeper.connections]

    def describe(self) -> str:
        image = self._backend.image
        tools = f"the image {image}" if image else "the user's own toolchains"
        writable = "/tmp and $HOME" if self._spec.profile.read_only else "the workspace, /tmp and $HOME"
        network = "only through a proxy, to approved hosts" if self._spec.network else "closed"
        return (
            f"Commands run in a {self.kind} sandbox with {tools} ({self._backend.limits}). "
            f"Only {writable} (not the user's) are writable, so system packages cannot be installed. "
            f".git is read-only and secret files are hidden. The network is {network}."
        )

    def missing_program_hint(self, name: str) -> str:
        if image := self._backend.image:
            return (
                f"`{name}` is not in the image {image}. Install it into the project or $HOME, or the user "
                "can choose an image that has it (--image NAME) or give a sandbox profile a set-up command."
            )
        if found := shutil.which(name):
            return (
                f"`{name}` is on the host at {found}, but the sandbox does not show it. The user can add its "
                "folder to a sandbox profile's `mounts` and PATH; or ask to run the command with on_host."
            )
        return (
            f"`{name}` is not on the user's PATH. Install it into the project or $HOME, or the user can "
            "install it on the host and start agent-tui again."
        )

    async def suggested_setup(self) -> str | None:
        dependencies = self._view.dependencies
        if dependencies is None or self._spec.profile.read_only or self._spec.profile.setup:
            return None
        return dependencies.install_command()

    async def start(self, read_only: bool = False) -> None:
        await self._room(read_only).keeper.get()

    async def refresh(self) -> None:
        for room in self._rooms.values():
            await room.refresh()

    async def stop_writers(self) -> None:
        writable = self._rooms[False]
        if writable.was_used:
            await writable.restart(f"{WRITERS_STOPPED} /tmp is empty.")

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        room = self._room(command.read_only)
        dependencies = self._view.dependencies
        is_install = not command.read_only and command.text == await self.suggested_setup()
        if is_install and dependencies and dependencies.make_room():
            for each in self._rooms.values():
                await each.restart()
        return await room.spawn(command, on_output)

    async def close(self) -> None:
        await asyncio.gather(*(room.close() for room in self._rooms.values()))
        await asyncio.to_thread(self._view.close)
        self._backend.close()

    def _room(self, read_only: bool) -> SandboxInstance:
        return self._rooms[read_only or self._spec.profile.read_only]


def _check(spec: SandboxSpec) -> None:
    private = [path.resolve() for path in spec.private]
    for root in spec.workspace.roots:
        if root == Path("/") or root in private:
            raise SandboxUnavailable(f"{root} cannot be a sandbox's workspace. Choose a project's folder.")
        if not root.is_dir():
            raise SandboxUnavailable(f"{root} is not a folder, so it cannot be part of the workspace.")
    profile_mounts(spec)
