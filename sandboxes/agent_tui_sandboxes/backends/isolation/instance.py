"""One running sandbox. A session has up to two: one that can write to the workspace, and one that cannot."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agent_tui_sandboxes.checkpoints.tracking import tracker
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.protocol import Command, Exit, Process, SandboxSpec
from agent_tui_sandboxes.shell.runner.client import Runner, RunnerSupervisor
from agent_tui_sandboxes.shell.runner.connection import BOOT
from agent_tui_sandboxes.util import clock

from .backend import Backend
from .mounts import MountPlan
from .quarantine import Quarantine, notice
from .view import SandboxView

_RELAY_SECONDS = 20
_SETUP_SECONDS = 900
_SWEEP_SECONDS = 1  # for what a command that is still running has planted
_MOUNTS_CHANGED = (
    "The sandbox was restarted, because the files that it hides or protects have changed. "
    "Background jobs have ended, and /tmp is empty."
)


@dataclass(frozen=True)
class _SweptProcess:
    process: Process
    sweep: Callable[[], Awaitable[None]]

    async def wait(self) -> Exit:
        ended = await self.process.wait()
        await self.sweep()
        return ended

    async def kill(self) -> None:
        await self.process.kill()


class SandboxInstance:
    def __init__(self, spec: SandboxSpec, backend: Backend, view: SandboxView, read_only: bool) -> None:
        self._spec = spec
        self._backend = backend
        self._view = view
        self._read_only = read_only
        self._writes = None if read_only else spec.writes
        self._plan: MountPlan | None = None
        self._relay: asyncio.StreamReader | None = None
        self._relay_lock = asyncio.Lock()
        self._quarantine = Quarantine(spec.workspace, spec.state_folder, self._writes)
        self._sweeping: asyncio.Task[None] | None = None
        self.was_used = False
        self.keeper = RunnerSupervisor(self._launch, spec.on_notice)

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        runner = await self.keeper.get()
        is_outdated = await asyncio.to_thread(self._is_outdated)
        if is_outdated or (
            self._plan and not (self._read_only or self._plan.protects(self._spec.find_unsaved()))
        ):
            await self.restart()
            runner = await self.keeper.get()
        async with self._relay_lock:
            # A command may have ended the relay, as `pkill python` does.
            if self._relay and self._relay.at_eof():
                await self._start_relay(runner)
        self.was_used = True
        untracked = None if self._writes is None or self._writes.has_tracker else self._writes
        return _SweptProcess(await runner.spawn(command, on_output, untracked), self._sweep)

    def _is_outdated(self) -> bool:
        plan = self._plan
        return plan is not None and (plan.has_slipped() or not plan.hides(self._spec))

    async def refresh(self) -> None:
        if self._plan is None:
            return
        newer = await asyncio.to_thread(self._view.plan, self._read_only)
        if self._plan and not self._plan.covers(newer):
            await self.restart()

    async def restart(self, why: str = _MOUNTS_CHANGED) -> None:
        """Mounts cannot be changed in a running sandbox."""
        if self.was_used:
            self._spec.on_notice(why)
        self._plan = None
        self.was_used = False
        await self.keeper.stop()
        await self._sweep(may_walk=False)

    async def close(self) -> None:
        await self.keeper.close()
        if self._sweeping:
            self._sweeping.cancel()
        await self._sweep(may_walk=self.was_used)
        self._quarantine.close()

    async def _sweep(self, may_walk: bool = True) -> None:
        if self._sweeping and (disabled := await asyncio.to_thread(self._quarantine.sweep, may_walk)):
            self._spec.on_notice(notice(disabled, self._spec.workspace))

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            await self._sweep(may_walk=False)

    async def _launch(self) -> Runner:
        await self._sweep(may_walk=False)  # a sandbox that died may have left something
        self._plan = plan = await asyncio.to_thread(self._view.plan, self._read_only)
        if not self._read_only:
            await asyncio.to_thread(self._quarantine.begin, plan.guarded)
            self._sweeping = self._sweeping or asyncio.create_task(self._keep_sweeping())
        mounts, program = plan.mounts, ["/bin/sh", "-c", BOOT]
        tracked = self._writes if self._spec.profile.track_writes else None
        if tracked:
            mounts = [*mounts, *await asyncio.to_thread(self._view.tracker_mounts, tracked)]
            program = tracker.command(self._view.python)
        link = await self._backend.launch(mounts, self._view.scratch, program)
        preamble = f"{self._view.preamble()}\n{self._backend.preamble}"
        runner = await Runner.boot(link, self._spec.workspace.root, preamble)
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
        # One that could not start is not tried again before each command.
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
            said = tail.decode(errors="replace").strip()
            self._spec.on_notice(f"The sandbox profile's set-up command `{text}` {problem}.\n{said}".strip())
