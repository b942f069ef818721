"""Threads for a host's blocking work, separate from the default pool that running engines use."""

import asyncio
import resource
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
AT_ONCE = 3
OPEN_FILES = (10_240, 65_536)  # macOS takes only the first


def allow_many_open_files() -> None:
    """Raises the limit on open files. Each run needs over a dozen, and the default is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        for limit in OPEN_FILES:
            wanted = limit if hard == resource.RLIM_INFINITY else min(hard, limit)
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class ThreadPool:
    """Runs blocking functions, at most `AT_ONCE` at a time."""

    def __init__(self, slots: int) -> None:
        self._threads = ThreadPoolExecutor(slots + 1, "runs")
        # Without a limit, many runs starting together would leave no CPU for the active ones.
        self.limit = asyncio.Semaphore(AT_ONCE)

    async def do(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        async with self.limit:
            return await self.do_unthrottled(work, *arguments)

    async def do_unthrottled(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Like `do`, but outside the limit of `AT_ONCE`. For work that mostly waits on the network."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
