"""A host's blocking work, kept off its event loop and out of the threads that running engines need."""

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
    """A run takes over a dozen, and the usual limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        for limit in OPEN_FILES:
            wanted = limit if hard == resource.RLIM_INFINITY else min(hard, limit)
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class ThreadPool:
    def __init__(self, slots: int) -> None:
        self._threads = ThreadPoolExecutor(slots + 1, "runs")
        # A hundred runs that start together would leave no processor for those under way.
        self.turn = asyncio.Semaphore(AT_ONCE)

    async def do(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        async with self.turn:
            return await self.do_unthrottled(work, *arguments)

    async def do_unthrottled(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """For work that mostly waits on another machine, and so takes no one's turn."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
