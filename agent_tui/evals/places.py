"""Where evals keep their things: under the data folder, which no sandbox shows."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import ParamSpec, TypeVar

from agent_tui.config import paths

P = ParamSpec("P")
T = TypeVar("T")


def evals_folder(*names: str) -> Path:
    folder = paths.data_folder().resolve()
    for name in ("", "evals", *names):
        folder = folder / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@asynccontextmanager
async def scratch_in(parent: Path) -> AsyncIterator[Path]:
    parent.mkdir(mode=0o700, exist_ok=True)
    scratch = tempfile.TemporaryDirectory(prefix="", dir=parent, ignore_cleanup_errors=True)
    try:
        yield Path(scratch.name)
    finally:
        await in_thread(scratch.cleanup)


async def in_thread(work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    """Unlike `to_thread`, it ends only with the work, so that no folder is removed while being written."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *arguments, **named))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.gather(running, return_exceptions=True)
