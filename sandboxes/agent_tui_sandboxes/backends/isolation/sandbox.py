"""The isolated sandbox: starts, restarts and stops its instances on either backend."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agent_tui_sandboxes.checkpoints.tracking import tracker
from agent_tui_sandboxes.errors import SandboxError, SandboxUnavailable
from agent_tui_sandboxes.git.layout import GitLayout
from agent_tui_sandboxes.protocol import WRITERS_STOPPED, Command, Exit, Process, SandboxSpec
from agent_tui_sandboxes.shell.runner.client import Runner, RunnerSupervisor
from agent_tui_sandboxes.shell.runner.connection import BOOT, RunnerConnection
from agent_tui_sandboxes.util import clock

from .backend import Backend
from .git_mounts import with_private_git
from .mounts import MountPlan, profile_mounts
from .offline import OfflineLauncher
from .quarantine import Quarantine, notice
from .scratch import ScratchLauncher
from .view import SandboxView

if TYPE_CHECKING:
    from agent_tui_sandboxes.layers.pool import Layers

_RELAY_SECONDS = 20
_SETUP_SECONDS = 900
_SWEEP_SECONDS = 1  # how often to look for git settings or hooks that a running command has written
_MOUNTS_CHANGED = (
    "The sandbox was restarted, because the files that it hides or protects have changed. "
    "Background jobs have ended, and /tmp is empty."
)


@dataclass(frozen=True)
class _SweptProcess:
    """A process that, when it ends, has its unsafe files disabled and its changes to git brought back."""

    process: Process
    sweep: Callable[[], Awaitable[None]]

    async def wait(self) -> Exit:
        ended = await self.process.wait()
        await self.sweep()
        return ended

    async def kill(self) -> None:
        await self.process.kill()


class SandboxInstance:
    """One running container or bubblewrap process tree, restarted whenever its mounts must change."""

    def __init__(
        self, spec: SandboxSpec, backend: Backend, view: SandboxView, read_only: bool, is_early: bool = False
    ) -> None:
        self._spec = spec
        self._backend = backend
        self._view = view
        self._read_only = read_only
        self._is_early = is_early
        self.commands = 0  # that have not ended
        self._writes = None if read_only else spec.writes
        self._git = None if read_only else spec.git
        self._plan: MountPlan | None = None
        self._relay: asyncio.StreamReader | None = None
        self._relay_lock = asyncio.Lock()
        self._quarantine = Quarantine(spec.workspace, spec.state_folder, self._writes)
        self._sweep_task: asyncio.Task[None] | None = None
        self._shares_tmp = False
        self.was_used = False
        self.supervisor = RunnerSupervisor(self._launch, spec.on_notice)

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        runner = await self._ready()
        self.was_used = True
        untracked = None if self._writes is None or self._writes.has_tracker else self._writes
        self.commands += 1
        return _SweptProcess(await runner.spawn(command, on_output, untracked), self._after_command)

    async def _after_command(self) -> None:
        self.commands -= 1
        await self._sweep()
        if self._git:
            await self._git.sync()

    async def ready_for_layer(self) -> tuple[Runner, MountPlan]:
        """The runner whose network a layer joins, and the mounts that it copies."""
        await self.supervisor.get()
        if not (self._shares_tmp or self.was_used) and self._spec.uses_layers():
            await self.restart()
        runner = await self._ready()
        assert self._plan
        return runner, self._plan

    async def _ready(self) -> Runner:
        runner = await self.supervisor.get()
        if self._git:
            await self._git.sync()
        is_outdated = await asyncio.to_thread(self._is_outdated)
        if is_outdated or (
            self._plan and not (self._read_only or self._plan.protects(self._spec.find_unsaved()))
        ):
            await self.restart()
            runner = await self.supervisor.get()
        async with self._relay_lock:
            # A command may have ended the relay, as `pkill python` does.
            if self._relay and self._relay.at_eof():
                await self._start_relay(runner)
        return runner

    def _is_outdated(self) -> bool:
        plan = self._plan
        if plan and self._git and self._git.needs_new_mounts:
            return True
        return plan is not None and (plan.has_lost_mounts() or not plan.hides(self._spec))

    async def refresh(self) -> None:
        if self._plan is None or not self.supervisor.connections:  # a start makes a new plan itself
            return
        newer = await asyncio.to_thread(self._view.plan, self._read_only, self._is_early)
        if self._plan and not self._plan.covers(newer):
            await self.restart()

    async def restart(self, why: str = _MOUNTS_CHANGED) -> None:
        """Stops the instance, since mounts cannot change while it runs. The next command starts it again."""
        if self.was_used and (self.commands or not self._is_early):
            self._spec.on_notice(why)
        self._plan = None
        self.was_used = False
        await self.supervisor.stop()
        await self._sweep(may_walk=False)

    async def close(self) -> None:
        await self.supervisor.close()
        if self._sweep_task:
            self._sweep_task.cancel()
        await self._sweep(may_walk=self.was_used)
        self._quarantine.close()
        if self._git:
            await asyncio.to_thread(self._git.close)

    async def _sweep(self, may_walk: bool = True) -> None:
        if self._sweep_task and (disabled := await asyncio.to_thread(self._quarantine.sweep, may_walk)):
            self._spec.on_notice(notice(disabled, self._spec.workspace))

    async def _sweep_periodically(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            await self._sweep(may_walk=False)

    async def _launch(self) -> Runner:
        await self._sweep(may_walk=False)  # a sandbox that died may have left something
        self._plan = plan = await asyncio.to_thread(self._view.plan, self._read_only, self._is_early)
        if not self._read_only:
            await asyncio.to_thread(self._quarantine.begin, plan.guarded)
            self._sweep_task = self._sweep_task or asyncio.create_task(self._sweep_periodically())
        mounts, program = plan.mounts, ["/bin/sh", "-c", BOOT]
        if self._git:
            mounts = await asyncio.to_thread(with_private_git, plan, self._git, not self._backend.image)
        tracked = self._writes if self._spec.profile.track_writes else None
        if tracked:
            mounts = [*mounts, *await asyncio.to_thread(self._view.tracker_mounts, tracked)]
            program = tracker.command(self._view.python)
        self._shares_tmp = self._shares_tmp or (self._spec.uses_layers() and not self._read_only)
        if self._shares_tmp:
            mounts = await asyncio.to_thread(self._view.with_shared_tmp, mounts)
        connection = await self._backend.launch(mounts, self._view.runtime, program)
        preamble = f"{self._view.preamble()}\n{self._backend.preamble}"
        runner = await Runner.boot(connection, self._spec.workspace.root, preamble)
        try:
            if tracked:
                await tracked.attach(runner.synchronize)
            await self._start_relay(runner)
            await self._set_up(runner)
        except BaseException:
            await runner.close()
            raise
        return runner

    async def _start_relay(self, runner: Runner) -> None:
        network = self._spec.network
        self._relay = None
        if network is None:
            return
        reader, write = await runner.serve(network.relay_command(self._view.python))
        try:
            await clock.wait_for(network.attach(reader, write), _RELAY_SECONDS)
        except TimeoutError:
            self._spec.on_notice("The sandbox's network relay did not start, so no host can be reached.")
        except SandboxError as error:
            self._spec.on_notice(str(error))
        # A relay that failed to start is not retried before each command.
        self._relay = None if reader.at_eof() else reader

    async def _set_up(self, runner: Runner) -> None:
        text = self._spec.profile.setup
        if not text:
            return
        tail = bytearray()

        def keep_tail(data: bytes) -> None:
            tail[:] = (tail + data)[-1000:]

        self._spec.on_progress(f"Setting up the sandbox: {text}")
        process = await runner.spawn(Command(text, self._spec.workspace.root), keep_tail)
        try:
            code = (await clock.wait_for(process.wait(), _SETUP_SECONDS)).code
            problem = f"failed with exit {code}" if code else None
        except TimeoutError:
            await process.kill()
            problem = f"was stopped after {_SETUP_SECONDS} s"
        finally:
            self._spec.on_progress("")
        if problem:
            output = tail.decode(errors="replace").strip()
            self._spec.on_notice(
                f"The sandbox profile's set-up command `{text}` {problem}.\n{output}".strip()
            )


class IsolatedSandbox:
    """A `Sandbox` with two instances: one can write to the workspace, and one cannot.

    A third, which cannot either, stands in for the first until a large project's first checkpoint is done.
    """

    isolated = True

    def __init__(self, spec: SandboxSpec, backend: Backend) -> None:
        _check(spec)
        self.kind = backend.kind
        self._spec = spec
        self._backend = backend
        self.view = SandboxView(spec, backend)
        self._last_read_only = False
        self.offline = OfflineLauncher(spec, backend, self.view)
        self.scratch = ScratchLauncher(spec, backend, self.view)
        self._instances = {
            read_only: SandboxInstance(spec, backend, self.view, read_only) for read_only in (False, True)
        }
        self._early = SandboxInstance(spec, backend, self.view, read_only=True, is_early=True)
        self._all = [*self._instances.values(), self._early]

    @cached_property
    def layers(self) -> "Layers":
        from agent_tui_sandboxes.layers.pool import Layers  # only review mode needs it

        return Layers(self._spec, self._backend, self.view, self._instances[False].ready_for_layer)

    @property
    def needs_no_preparing(self) -> bool:
        return self._backend.image is None and not self._spec.profile.setup

    @property
    def connections(self) -> list[RunnerConnection]:
        return [it for instance in self._all for it in instance.supervisor.connections]

    def readable_instances(self) -> list[SandboxInstance]:
        """The instance that ran the last command, and the other if it runs: each has its own /tmp."""
        last, other = self._instance(self._last_read_only), self._instance(not self._last_read_only)
        return [last, other] if other is not last and other.supervisor.connections else [last]

    def describe(self) -> str:
        image = self._backend.image
        tools = f"the image {image}" if image else "the user's own toolchains"
        writable = "/tmp and $HOME" if self._spec.profile.read_only else "the workspace, /tmp and $HOME"
        network = "only through a proxy, to approved hosts" if self._spec.network else "closed"
        return (
            f"Commands run in a {self.kind} sandbox with {tools} ({self._backend.limits}). "
            f"Only {writable} (not the user's) are writable, so system packages cannot be installed. "
            f"{self._describe_git()} Secret files are hidden. The network is {network}."
        )

    def _describe_git(self) -> str:
        git, layout = self._spec.git, GitLayout.at(self._spec.workspace.root)
        if self._spec.profile.read_only or not git or (layout and not git.covers(layout.common_dir)):
            return ".git is read-only: commit with git_commit."
        return (
            "git works, but changes to its config and hooks stay in the sandbox, and pushing needs on_host."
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
        dependencies = self.view.dependencies
        if dependencies is None or self._spec.profile.read_only or self._spec.profile.setup:
            return None
        return dependencies.install_command()

    async def start(self, read_only: bool = False) -> None:
        await self._instance(read_only).supervisor.get()

    async def start_early(self) -> None:
        await self._early.supervisor.get()

    async def refresh(self) -> None:
        if self._early.was_used and not self._early.commands:
            await self._early.restart()  # which only stops it
        for instance in self._all:
            await instance.refresh()

    async def stop_writers(self) -> None:
        writable = self._instances[False]
        if writable.was_used:
            await writable.restart(f"{WRITERS_STOPPED} /tmp is empty.")

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        if command.is_early:
            return await self._early.spawn(command, on_output)
        self._last_read_only = command.read_only
        if command.layer:
            return await command.layer.spawn(command, on_output)
        instance = self._instance(command.read_only)
        dependencies = self.view.dependencies
        is_install = not command.read_only and command.text == await self.suggested_setup()
        if is_install and dependencies and dependencies.create_missing_folders():
            for each in self._instances.values():
                await each.restart()
        return await instance.spawn(command, on_output)

    async def close(self) -> None:
        if "layers" in vars(self):
            await self.layers.close()
        await asyncio.gather(self.offline.close(), *(it.close() for it in self._all))
        await asyncio.to_thread(self.view.close)
        self._backend.close()

    def _instance(self, read_only: bool) -> SandboxInstance:
        return self._instances[read_only or self._spec.profile.read_only]


def _check(spec: SandboxSpec) -> None:
    private = [path.resolve() for path in spec.private]
    for root in spec.workspace.roots:
        if root == Path("/") or root in private:
            raise SandboxUnavailable(f"{root} cannot be a sandbox's workspace. Choose a project's folder.")
        if not root.is_dir():
            raise SandboxUnavailable(f"{root} is not a folder, so it cannot be part of the workspace.")
    profile_mounts(spec)
