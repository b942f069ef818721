"""Times each sandbox: its start, one command, and 2 GB of output. Run: python benchmarks/sandbox.py"""

import asyncio
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agent_tui_sandboxes.backends.factory import open_sandbox
from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.protocol import Command, Sandbox, SandboxSpec
from agent_tui_sandboxes.workspace import Workspace

ROUNDS = 200


async def time_command(sandbox: Sandbox, command: Command) -> float:
    began = time.perf_counter()
    process = await sandbox.spawn(command, lambda _: None)
    await process.wait()
    return time.perf_counter() - began


def time_bare_bash() -> float:
    began = time.perf_counter()
    subprocess.run(["bash", "-c", "echo"], capture_output=True, check=True)
    return time.perf_counter() - began


async def measure(kind: str, root: Path, state: Path) -> str:
    began = time.perf_counter()
    sandbox = await open_sandbox(kind, SandboxSpec(Workspace.around(root), state))
    try:
        await sandbox.start()
        start = time.perf_counter() - began
        echo = Command("echo", root)
        pairs = [(await time_command(sandbox, echo), time_bare_bash()) for _ in range(ROUNDS)]
        flood = await time_command(sandbox, Command("head -c 2000000000 /dev/zero", root))
    finally:
        await sandbox.close()
    ours, bare = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    return f"start {start:.2f} s, echo {ours:.1f} ms (bare bash {bare:.1f} ms), 2 GB in {flood:.1f} s"


def main() -> None:
    for kind in ("local", "bwrap", "docker"):
        with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as state:
            try:
                print(f"{kind}: {asyncio.run(measure(kind, Path(root), Path(state)))}")
            except SandboxUnavailable as error:
                print(f"{kind}: {error}")
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
