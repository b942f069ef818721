"""The one stream between the host and a runner. When it closes, the sandbox ends."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from .pipes import Pipes

# Starts the best shell there is. The outer one stays, because as process 1 it must reap orphans.
BOOT = "if command -v bash >/dev/null; then bash --norc -s; else /bin/sh -s; fi; :"
_STOP_SECONDS = 5


@dataclass(frozen=True)
class RunnerConnection:
    reader: asyncio.StreamReader
    write: Callable[[bytes], None]
    pipes: Pipes
    stop: Callable[[], Awaitable[None]]  # returns once everything inside has ended


async def connect_to_child(
    arguments: Sequence[str], environment: Mapping[str, str], pipes: Pipes, descriptors: Sequence[int] = ()
) -> RunnerConnection:
    child = await asyncio.create_subprocess_exec(
        *arguments,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        env=environment,
        cwd="/",
        pass_fds=descriptors,
        start_new_session=True,  # no terminal, and Ctrl+C reaches us alone
    )
    stdin, stdout = child.stdin, child.stdout
    assert stdin and stdout

    async def stop() -> None:
        stdin.close()
        try:
            await asyncio.wait_for(child.wait(), _STOP_SECONDS)
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                child.kill()

    return RunnerConnection(stdout, stdin.write, pipes, stop)
