"""Times what write tracking adds to commands. Run: python benchmarks/tracking.py"""

import asyncio
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from agent_tui_sandboxes.backends.factory import open_sandbox
from agent_tui_sandboxes.checkpoints.tracking import tracker
from agent_tui_sandboxes.checkpoints.tracking.write_log import WriteLog
from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.protocol import Command, Sandbox, SandboxSpec
from agent_tui_sandboxes.workspace import Workspace

WRITE = "mkdir {0}; for n in $(seq 5000); do echo $n > {0}/$n; done"
# Each is timed this many times, in turn with and without a tracker, so that a busy machine slows all alike.
WORK = (
    (200, {"echo": "echo", "write one file": "echo x > one"}),
    (
        3,
        {
            "write 5,000 files": WRITE.format("many"),
            "read them": "cat many/* > /dev/null",
            "remove them": "rm -r many",
            "write 5,000 in node_modules": WRITE.format("node_modules"),
            "": "rm -r node_modules",
        },
    ),
)
START = tracker._START


async def start(stack: AsyncExitStack, kind: str, language: str) -> tuple[Sandbox, Path, WriteLog | None]:
    root, state = (Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve() for _ in range(2))
    writes = None if language == "none" else WriteLog.create(state, "benchmark")
    tracker._START = START.replace("if perl", "if no-perl") if language == "Python" else START
    sandbox = await open_sandbox(kind, SandboxSpec(Workspace.around(root), state, writes=writes))
    stack.push_async_callback(sandbox.close)
    await sandbox.start()
    assert writes is None or writes.has_tracker, "no tracker can run here"
    return sandbox, root, writes


async def time_command(text: str, sandbox: Sandbox, root: Path, writes: WriteLog | None) -> float:
    """With the requests that a step makes of the tracker if it wrote anything."""
    began, size = time.perf_counter(), writes.size if writes else 0
    await (await sandbox.spawn(Command(text, root), lambda _: None)).wait()
    if writes and writes.size > size:
        await writes.synchronize("before")
        await writes.synchronize("after")
    return time.perf_counter() - began


async def measure(kind: str) -> None:
    async with AsyncExitStack() as stack:
        boxes = {language: await start(stack, kind, language) for language in ("none", "Perl", "Python")}
        for rounds, commands in WORK:
            times: dict[tuple[str, str], list[float]] = {}
            for _ in range(rounds):
                for name, text in commands.items():
                    for language, box in boxes.items():
                        times.setdefault((name, language), []).append(await time_command(text, *box))
            for name in filter(None, commands):
                medians = (f"{it} {statistics.median(times[name, it]) * 1000:.1f} ms" for it in boxes)
                print(f"{kind}, {name}: {', '.join(medians)}")


def main() -> None:
    for kind in ("bwrap", "docker"):
        try:
            asyncio.run(measure(kind))
        except SandboxUnavailable as error:
            print(f"{kind}: {error}")


if __name__ == "__main__":
    main()
