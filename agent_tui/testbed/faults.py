"""Chooses faults from a seed, and injects them: broken replies, a killed sandbox and a full disk."""

import asyncio
import errno
import os
import random
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui_sandboxes.backends.isolation.sandbox import IsolatedSandbox
from agent_tui_sandboxes.backends.local import LocalSandbox
from agent_tui_sandboxes.protocol import Command, Exit, Process, Sandbox
from agent_tui_sessions.events import Event
from agent_tui_sessions.sqlite import SqliteStore

from .answers import Answer, fail

# Each kind of fault, and its variants. A change here changes what every seed means.
WAYS = {
    "slow": ("trickles", "trickles", "stalls"),
    "cut": ("dropped", "ended"),
    "refused": ("429", "500", "503", "401", "402"),
    "killed": ("between commands", "before the work", "after the work"),
    "store": ("once", "until resumed"),
}
KINDS = tuple(WAYS)
REPLY_KINDS = ("slow", "cut", "refused")
# A step writes to the store some four times for each request that it makes.
_WRITES_A_STEP = 4
_STAND_IN = "echo; exec sleep 600"
TRICKLE_SECONDS = 0.3
_REFUSALS = {
    "429": ("Rate limit reached for requests per minute.", "rate_limit_exceeded"),
    "500": ("The server had an error.", "server_error"),
    "503": ("The server is overloaded.", "overloaded_error"),
    "401": ("Incorrect API key provided.", "invalid_api_key"),
    "402": ("Insufficient credit.", "insufficient_quota"),
}


@dataclass(frozen=True)
class Faults:
    """Which faults to inject.

    `rate` is the chance for each request, command and step, up to `limit` faults.
    """

    seed: int
    kinds: Collection[str] = KINDS
    rate: float = 0.2
    limit: int = 20

    def __post_init__(self) -> None:
        if isinstance(self.kinds, str):
            raise UsageError(f'`kinds` must be a list, such as ["{self.kinds}"].')
        for kind in self.kinds:
            if kind not in KINDS:
                raise UsageError(f"There is no fault {kind!r}. Choose from {', '.join(KINDS)}.")
        if not 0 <= self.rate <= 1:
            raise UsageError(f"The rate of faults cannot be {self.rate}. Give a number from 0 to 1.")
        if self.limit < 0:
            raise UsageError(f"The limit of faults cannot be {self.limit}. Give 0 or more.")


@dataclass(frozen=True)
class Fault:
    """One fault that was injected."""

    kind: str
    way: str
    place: str  # such as "request 3"

    def __str__(self) -> str:
        return f"{self.place}: {self.kind} ({self.way})"


class FaultSchedule:
    """Decides where faults occur. Each place has its own random generator, so timing changes nothing."""

    def __init__(self, faults: Faults | None) -> None:
        self._faults = faults or Faults(0, kinds=())
        self._visits: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.fired: list[Fault] = []

    def draw(self, point: str, kinds: Collection[str]) -> Fault | None:
        """The fault, if any, for this pass through an injection point. The caller adds it to `fired`."""
        with self._lock:
            fault = self.peek(point, kinds)
            self._visits[point] += 1
        return fault

    def peek(self, point: str, kinds: Collection[str]) -> Fault | None:
        """What `draw` will return next."""
        wanted = [kind for kind in kinds if kind in self._faults.kinds]
        place = f"{point} {self._visits[point] + 1}"
        # Of all its methods, only `random` is promised to give the same numbers in every Python.
        chance = random.Random(f"{self._faults.seed} {place}").random
        rate = self._faults.rate / (_WRITES_A_STEP if wanted == ["store"] else 1)
        if not wanted or len(self.fired) >= self._faults.limit or chance() >= rate:
            return None
        kind = wanted[int(chance() * len(wanted))]
        return Fault(kind, WAYS[kind][int(chance() * len(WAYS[kind]))], place)


def inject_sandbox_faults(
    sandbox: Sandbox, fault_schedule: FaultSchedule, on_loss: Callable[[], None]
) -> None:
    """Lets faults kill the sandbox, calling `on_loss` for each lost command. Not for a plugin's sandbox."""
    if isinstance(sandbox, IsolatedSandbox | LocalSandbox):
        sandbox.spawn = _Killer(sandbox, fault_schedule, on_loss).spawn  # type: ignore[method-assign]


class _Killer:
    def __init__(
        self,
        sandbox: IsolatedSandbox | LocalSandbox,
        fault_schedule: FaultSchedule,
        on_loss: Callable[[], None],
    ) -> None:
        self._sandbox = sandbox
        self._spawn = sandbox.spawn
        self._schedule = fault_schedule
        self._on_loss = on_loss

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        fault = self._schedule.draw("command", ["killed"])
        if fault is None:
            return await self._spawn(command, on_output)
        if fault.way == "before the work":
            return await self.die_during(command, fault)
        if fault.way == "after the work":
            return _KilledAfterWork(await self._spawn(command, on_output), self, command, fault)
        await self._sandbox.start(command.read_only)
        await self._kill(fault)
        return await self._spawn(command, on_output)

    async def die_during(self, command: Command, fault: Fault) -> Process:
        """Kills the sandbox during a dummy command.

        Racing the real one would leave different files each time.
        """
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
        """Kills the sandbox from outside, and waits until it has noticed."""
        links = self._sandbox.connections
        self._schedule.fired.append(fault)
        for link in links:
            await link.stop()
        while any(link is living for link in links for living in self._sandbox.connections):
            await asyncio.sleep(0.005)


class _KilledAfterWork:
    """A process that finishes its work, but whose sandbox dies before its exit is reported."""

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


class FaultyStore(SqliteStore):
    """A store whose disk fills up. It fails late in a transaction, to exercise the real rollback."""

    def __init__(self, folder: Path, fault_schedule: FaultSchedule) -> None:
        super().__init__(folder)
        self._schedule = fault_schedule
        self._is_full = False
        self.has_failed = False

    def insert_events(self, session_id: str, events: Sequence[Event]) -> None:
        with self.transaction():
            super().insert_events(session_id, events)
            self._maybe_fail(events[0].type)

    def put_blob(self, session_id: str, data: bytes) -> str:
        with self.transaction():
            digest = super().put_blob(session_id, data)
            self._maybe_fail("blob")
        return digest

    def _maybe_fail(self, what: str) -> None:
        if not self._is_full:
            fault = self._schedule.draw(f"write of {what}", ["store"])
            if fault is None:
                return
            self._schedule.fired.append(fault)
            self._is_full = fault.way == "until resumed"
        self.has_failed = True
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def refusal(fault: Fault) -> Answer:
    return fail(int(fault.way), *_REFUSALS[fault.way])


def spoiled(answer: Answer, fault: Fault) -> Answer:
    """The answer with a "slow" or "cut" fault applied."""
    if fault.way == "trickles":
        return replace(answer, seconds=TRICKLE_SECONDS)
    share = zlib.crc32(fault.place.encode()) % 5 / 4  # from none of the content to all of it
    if fault.way == "stalls":
        return replace(answer, broken="stalled", share=share)
    return replace(answer, broken="dropped" if fault.way == "dropped" else "ended", share=share)
