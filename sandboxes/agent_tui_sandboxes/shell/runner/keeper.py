"""Keeps one runner going: starts it on demand, and replaces it when it has died."""

import asyncio
from collections.abc import Awaitable, Callable

from agent_tui_sandboxes.errors import SandboxError

from .client import Runner
from .connection import Link


class Keeper:
    def __init__(self, launch: Callable[[], Awaitable[Runner]], on_notice: Callable[[str], None]) -> None:
        self._launch = launch
        self._on_notice = on_notice
        self._starting: asyncio.Task[Runner] | None = None
        self._runner: Runner | None = None
        self._closed = False

    @property
    def links(self) -> list[Link]:
        """That of the runner, while one is alive."""
        return [self._runner.link] if self._runner and self._runner.is_alive else []

    async def get(self) -> Runner:
        if self._closed:
            raise SandboxError("The sandbox has been closed.")
        if self._runner and self._runner.is_alive:
            return self._runner
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._replace())
        starting = self._starting
        # Unlike a plain await, this leaves the start going when one of its callers is cancelled.
        await asyncio.wait([starting])
        return await self.get() if starting.cancelled() else starting.result()

    async def stop(self) -> None:
        """Ends the runner. The next `get` starts another."""
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        await self._retire()

    async def close(self) -> None:
        self._closed = True
        await self.stop()

    async def _replace(self) -> Runner:
        await self._retire()
        self._runner = await self._launch()
        self._runner.on_death = self._report_death
        return self._runner

    async def _retire(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            await asyncio.shield(runner.close())

    def _report_death(self) -> None:
        self._on_notice(
            "The sandbox died and is replaced by a new one. Running commands and background jobs "
            "ended with it; the workspace's files are intact."
        )
