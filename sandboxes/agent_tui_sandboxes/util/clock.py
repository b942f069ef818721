"""Time limits that count only the time in which this process was running.

`time.monotonic` goes on through Ctrl+Z, and through a laptop's sleep in a virtual machine. A limit kept
by it expires on waking, before the result that arrived in the meantime has been read.
"""

import asyncio
import subprocess
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

_TICK_SECONDS = 0.5
_GAP_SECONDS = 2.0  # between two readings; a longer one means that the process was suspended

T = TypeVar("T")


class _Clock:
    """Monotonic time, minus the time that the process was suspended.

    A thread reads it at every tick, so that a busy event loop is not mistaken for a suspension.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._last: float | None = None
        self._suspended = 0.0

    def read(self) -> float:
        with self._lock:
            reading = time.monotonic()
            if self._last is None:
                threading.Thread(target=self._tick, name="clock", daemon=True).start()
            elif reading - self._last > _GAP_SECONDS:
                self._suspended += reading - self._last
            self._last = reading
            return reading - self._suspended

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            self.read()


now = _Clock().read


class Timer:
    """Like `loop.call_later`, but time spent suspended does not count."""

    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self._deadline = now() + seconds
        self._callback = callback
        self._handle = asyncio.get_running_loop().call_later(seconds, self._check)

    def cancel(self) -> None:
        self._handle.cancel()

    def _check(self) -> None:
        if (left := self._deadline - now()) > 0:
            self._handle = asyncio.get_running_loop().call_later(left, self._check)
        else:
            self._callback()


@asynccontextmanager
async def timeout(seconds: float | None) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but time spent suspended does not count."""
    async with asyncio.timeout(None) as scope:
        timer = None if seconds is None else Timer(seconds, lambda: scope.reschedule(0))
        try:
            yield
        finally:
            if timer:
                timer.cancel()


async def wait_for(work: Awaitable[T], seconds: float | None) -> T:
    """Like `asyncio.wait_for`, but time spent suspended does not count."""
    async with timeout(seconds):
        return await work


async def wait(futures: Collection["asyncio.Future[Any]"], seconds: float | None) -> bool:
    """Waits for the futures, and returns whether all were done in time. It cancels none."""
    deadline = None if seconds is None else now() + seconds
    while (await asyncio.wait(futures, timeout=None if deadline is None else deadline - now()))[1]:
        if deadline is not None and now() >= deadline:
            return False
    return True


@contextmanager
def kill_after(process: "subprocess.Popen[bytes]", seconds: float) -> Iterator[None]:
    """Kills a process if the block takes too long, and then raises `TimeoutError`."""
    deadline = now() + seconds
    finished, killed = threading.Event(), threading.Event()

    def watch() -> None:
        while not finished.wait(deadline - now()):
            if now() >= deadline:
                killed.set()
                process.kill()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
    if killed.is_set():
        raise TimeoutError
