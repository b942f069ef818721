"""Kills a run's own sandbox behind its back."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from agent_tui_sandboxes.backends.isolation.sandbox import IsolatedSandbox
from agent_tui_sandboxes.backends.local import LocalSandbox
from agent_tui_sandboxes.protocol import Command, Exit, Process, Sandbox

from .faults import Dice, Fault

_STAND_IN = "echo; exec sleep 600"


def endanger(sandbox: Sandbox, dice: Dice, on_loss: Callable[[], None]) -> None:
    """`on_loss` hears of each command that dies. A plugin's sandbox has no link to cut, and is left alone."""
    if isinstance(sandbox, IsolatedSandbox | LocalSandbox):
        sandbox.spawn = _Killer(sandbox, dice, on_loss).spawn  # type: ignore[method-assign]


class _Killer:
    def __init__(
        self, sandbox: IsolatedSandbox | LocalSandbox, dice: Dice, on_loss: Callable[[], None]
    ) -> None:
        self._sandbox = sandbox
        self._spawn = sandbox.spawn
        self._dice = dice
        self._on_loss = on_loss

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        fault = self._dice.roll("command", ["killed"])
        if fault is None:
            return await self._spawn(command, on_output)
        if fault.way == "before the work":
            return await self.die_during(command, fault)
        if fault.way == "after the work":
            return _Doomed(await self._spawn(command, on_output), self, command, fault)
        await self._sandbox.start(command.read_only)
        await self._kill(fault)
        return await self._spawn(command, on_output)

    async def die_during(self, command: Command, fault: Fault) -> Process:
        """A kill that raced the command itself would leave other files each time, so a stand-in takes it."""
        running = asyncio.Event()
        process = await self._spawn(replace(command, text=_STAND_IN), lambda _: running.set())
        waits = [asyncio.create_task(running.wait()), asyncio.create_task(process.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in waits:
                task.cancel()
        self._on_loss()
        await self._kill(fault)
        return process

    async def _kill(self, fault: Fault) -> None:
        """A container is removed by its id, with SIGKILL. Its runner learns of it only from the stream."""
        links = self._sandbox.links
        self._dice.fired.append(fault)
        for link in links:
            await link.stop()
        while any(link is living for link in links for living in self._sandbox.links):
            await asyncio.sleep(0.005)


class _Doomed:
    """Does all of its work, but the sandbox dies before its exit is reported."""

    def __init__(self, process: Process, killer: _Killer, command: Command, fault: Fault) -> None:
        self._process = process
        self._killer = killer
        self._command = command
        self._fault: Fault | None = fault

    async def wait(self) -> Exit:
        await self._process.wait()
        fault, self._fault = self._fault, None
        if fault:
            self._process = await self._killer.die_during(self._command, fault)
        return await self._process.wait()

    async def kill(self) -> None:
        self._fault = None
        await self._process.kill()
