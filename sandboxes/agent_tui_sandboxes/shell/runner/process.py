"""One running command, as the host sees it."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from agent_tui_sandboxes.protocol import Exit
from agent_tui_sandboxes.util import clock

from .frames import FrameSplitter, new_tag
from .pipes import CHUNK, OutputPipe

KILLED = 137
# Seconds that a group gets to go after each signal.
_GRACE_SECONDS = {"TERM": 0.5, "KILL": 1.0}
_STUCK_SECONDS = 10
_IDLE_SECONDS = 2
_PROBE_SECONDS = 1


class RunningCommand:
    def __init__(
        self,
        outlet: OutputPipe,
        cwd: Path,
        root: Path,
        on_output: Callable[[bytes], None],
        signal: Callable[[str, int], Awaitable[bool]],
        on_stuck: Callable[[], object],
    ) -> None:
        prefix = new_tag()
        # The command's own shell reports its folder, so it knows that tag. It never sees the other.
        self.tag = prefix + new_tag()
        self.folder_tag = prefix + new_tag()
        self._splitter = FrameSplitter(
            prefix, {self.tag: "px", self.folder_tag: "d"}, self._deliver, self._note
        )
        self._outlet = outlet
        self._cwd = cwd
        self._root = root
        self._on_output = on_output
        self._signal = signal
        self._on_stuck = on_stuck
        self._group: int | None = None
        self._code = KILLED
        self._failure: Exception | None = None
        self._started = asyncio.Event()
        self._ended = asyncio.Event()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    async def wait(self) -> Exit:
        await self._ended.wait()
        if self._failure:
            raise self._failure
        return Exit(self._code, self._cwd, self._has_group)

    async def kill(self) -> None:
        try:
            await clock.wait_for(self._kill(), _STUCK_SECONDS)
        except TimeoutError:
            self._on_stuck()
            await self._ended.wait()

    async def _kill(self) -> None:
        await self._started.wait()
        for name, patience in _GRACE_SECONDS.items():
            if self._group is None or await self._end_group(self._group, name, patience):
                break
        await self._ended.wait()

    async def follow(self) -> None:
        """Delivers the output, then drains the pipe so that children left behind can still print."""
        while not self.has_ended and (data := await self._outlet.reader.read(CHUNK)):
            self._splitter.feed(data)
            if self._failure and self._group:
                await self._signal("KILL", self._group)
        if not self.has_ended:
            return
        await asyncio.gather(self._drain(), self._watch_group())

    def release(self) -> None:
        """The pipe or the sandbox is gone. A command that had not ended counts as killed."""
        self._splitter.flush()
        self._outlet.close()
        self._started.set()
        self._ended.set()

    async def _has_group(self) -> bool:
        if self._group and not await self._signal("0", self._group):
            self._group = None
        return self._group is not None

    async def _watch_group(self) -> None:
        """Forgets the group soon after its last process ends, as its number may then go to another."""
        while await self._has_group():
            await asyncio.sleep(_PROBE_SECONDS)

    async def _drain(self) -> None:
        while await self._discard_some():
            pass

    async def _discard_some(self) -> bool:
        try:
            async with asyncio.timeout(_IDLE_SECONDS):
                return bool(await self._outlet.reader.read(CHUNK))
        except TimeoutError:
            return not self._outlet.is_abandoned()

    async def _end_group(self, group: int, name: str, patience: float) -> bool:
        deadline = clock.now() + patience
        # Just after the start, `setsid` may not have made the group yet.
        while not await self._signal(name, group) and not self.has_ended:
            await asyncio.sleep(0.01)
        # A stopped process acts on TERM only once it runs again.
        while await self._signal("CONT", group):
            if clock.now() > deadline:
                return False
            await asyncio.sleep(0.01)
        return True

    def _deliver(self, data: bytes) -> None:
        if self.has_ended or self._failure:
            return
        try:
            self._on_output(data)
        except Exception as error:  # such as a full disk: `wait` raises it
            self._failure = error

    def _note(self, kind: str, value: bytes) -> None:
        if self.has_ended:
            return
        if kind == "d":
            self._cwd = Path(os.fsdecode(value)) if value.startswith(b"/") else self._root
        elif kind == "p":
            self._group = int(value)
            self._started.set()
        else:
            self._code = int(value)
            self._ended.set()
