"""Runs one function in a short-lived process, so that hostile input can exhaust or crash only that.

The function takes a request and some bytes. The request and the answer are plain JSON data.
"""

import asyncio
import importlib
import json
import os
import resource
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..errors import SandboxError
from . import clock

MEMORY_BYTES = 1_500_000_000
_GRACE_SECONDS = 3  # in which a child that is told to stop can roll back, or cancel a query
_PASSED_VARIABLES = ("PYTHON", "LD_", "DYLD_", "LC_", "LANG", "HOME", "TZ", "TMPDIR", "COVERAGE_", "PG")

Task = Callable[[Mapping[str, Any], bytes], Any]


class ChildTimeout(SandboxError):
    """The child was stopped at its time limit."""


async def run_in_child(
    task: Task, request: Mapping[str, Any], data: bytes = b"", *, seconds: float, fds: Sequence[int] = ()
) -> Any:
    """Runs the task in a child process, and returns its result. Its `SandboxError` is raised again here."""
    head = {"module": task.__module__, "name": task.__name__, "seconds": seconds, "request": request}
    # -P and the working folder keep a repository's modules from being imported. The group blocks Ctrl+C.
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if name.startswith(_PASSED_VARIABLES)},
        cwd="/",
        pass_fds=fds,
        process_group=0,
    )
    try:
        async with clock.timeout(seconds):
            output, _ = await child.communicate(json.dumps(head).encode() + b"\n" + data)
    except TimeoutError:
        raise ChildTimeout(f"It took over {seconds:g} s, and was stopped.") from None
    finally:
        await _end(child)
    if child.returncode:
        raise SandboxError(f"The process that worked on it crashed (exit code {child.returncode}).")
    reply = json.loads(output)
    if "error" in reply:
        raise SandboxError(reply["error"])
    return reply["answer"]


def needs_extra(extra: str) -> SandboxError:
    return SandboxError(f"This needs the `{extra}` extra. The user can install 'agent-tui[{extra}]'.")


async def _end(child: asyncio.subprocess.Process) -> None:
    try:
        with suppress(ProcessLookupError, TimeoutError):
            child.terminate()
            await clock.wait_for(child.wait(), _GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for kind, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, MEMORY_BYTES)):
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (limit, limit))
    head = json.loads(sys.stdin.buffer.readline())
    signal.alarm(round(head["seconds"]) + 2 * _GRACE_SECONDS)  # ends us even if our parent has died
    task = getattr(importlib.import_module(head["module"]), head["name"])
    try:
        reply = {"answer": task(head["request"], sys.stdin.buffer.read())}
    except SandboxError as error:
        reply = {"error": str(error)}
    except MemoryError:
        reply = {"error": f"It needs over {MEMORY_BYTES / 1e9} GB of memory, and was stopped."}
    signal.alarm(0)  # a suspended parent reads the answer later, and a dead one breaks the pipe
    json.dump(reply, sys.stdout)


if __name__ == "__main__":
    _serve()
