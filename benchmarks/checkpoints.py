"""What checkpoints cost: `python benchmarks/checkpoints.py [FILES ...] [--clone REPOSITORY]`."""

import argparse
import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from agent_tui_sandboxes.checkpoints.scanner import Depth
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.files import watcher
from agent_tui_sandboxes.workspace import Workspace

STEPS = 20
# How far the checkpoints before and after a step look, as the recorder asks for them.
STEP_KINDS: dict[str, tuple[Depth, Depth]] = {
    "an edit": ("reported", "named"),
    "a command that only reads": ("reported", "named"),  # timed with a write too, so it is an upper bound
    "a command that writes": ("all", "reported"),
}
TEXT = "".join(f"value_{number} = compute({number})\n" for number in range(60))


def create_project(root: Path, count: int) -> list[Path]:
    """A repository with 25 files a folder, three folders deep, and 100 ignore patterns."""
    files = [root / f"src/p{number // 500}/m{number // 25}/f{number}.py" for number in range(count)]
    for number, path in enumerate(files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number}\n{TEXT}")
    (root / ".gitignore").write_text("".join(f"*.x{number}\nout{number}/\n" for number in range(50)))
    (root / "out0").mkdir()
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    # With this threshold, git writes one pack, as a clone has.
    subprocess.run(["git", "-c", "core.bigFileThreshold=1", "add", "-A"], cwd=root, check=True)
    return files


async def first_snapshot(checkpoints: Checkpoints) -> str:
    began = time.perf_counter()
    task = asyncio.create_task(checkpoints.snapshot())
    stall = 0.0
    while not task.done():
        tick = time.perf_counter()
        await asyncio.sleep(0.005)
        stall = max(stall, time.perf_counter() - tick - 0.005)
    await task
    return f"{time.perf_counter() - began:.2f} s, longest stall of the event loop {stall * 1000:.0f} ms"


async def steps(checkpoints: Checkpoints, files: list[Path], depths: tuple[Depth, Depth]) -> str:
    """Two snapshots and a comparison, around a change to one file."""
    costs = []
    for path in files[:: len(files) // STEPS]:
        began = time.perf_counter()
        named = [checkpoints.workspace.display(path)]
        before = await checkpoints.snapshot(named, depths[0])
        paused = time.perf_counter()
        path.write_text(f"{path.read_text()}edited = {began}\n")
        resumed = time.perf_counter()
        after = await checkpoints.snapshot(named, depths[1])
        assert len((await checkpoints.compare(before.id, after.id)).changes) == 1
        costs.append((time.perf_counter() - resumed + paused - began) * 1000)
    return f"median {statistics.median(costs):.1f} ms, p95 {statistics.quantiles(costs, n=20)[-1]:.1f} ms"


async def measure(folder: Path, count: int) -> None:
    files = create_project(folder / "project", count)
    began = time.perf_counter()
    for path in map(str, files):
        os.lstat(path)
    print(f"{count:,} files; one `stat` of each takes {(time.perf_counter() - began) * 1000:.0f} ms")
    for number, backend in enumerate(dict.fromkeys([watcher.BACKEND, "watchfiles", None])):
        launch, method = "later launch" if number else "first ever", backend or "full scan"
        with patch.object(watcher, "BACKEND", backend):
            checkpoints = Checkpoints(folder / "store", Workspace.around(folder / "project"), "bench")
        print(f"  checkpoint, {launch}: {await first_snapshot(checkpoints)}")
        await asyncio.sleep(2)  # as the model answers; the worker of watchfiles starts meanwhile
        for kind, depths in STEP_KINDS.items():
            print(f"  {kind}, {method}: {await steps(checkpoints, files, depths)}", flush=True)
        await checkpoints.close()


def disk_bytes(folder: Path, new_only: bool = False) -> int:
    """`new_only` leaves out hard-linked files. Copy-on-write clones count, though they take no space."""
    found = ((path.is_dir(), path.lstat()) for path in folder.rglob("*"))
    return sum(it.st_blocks * 512 for is_folder, it in found if is_folder or not new_only or it.st_nlink == 1)


async def measure_clone(folder: Path, repository: Path) -> None:
    """The first checkpoint of a fresh clone and of later launches, beside `git status`."""
    root = folder / "clone"
    subprocess.run(["git", "clone", "-q", "--no-hardlinks", repository, root], check=True)
    os.sync()
    for run in ("in a fresh clone", "again", "again"):
        await asyncio.sleep(1)  # git reads the files that are from the same second as its index
        began = time.perf_counter()
        subprocess.run(["git", "status", "--short"], cwd=root, check=True)
        print(f"git status, {run}: {time.perf_counter() - began:.2f} s")
    for launch in ("first ever", "later launch", "later launch"):
        began = time.perf_counter()
        checkpoints = Checkpoints(folder / "store", Workspace.around(root), "bench", defer=True)
        await checkpoints.snapshot()
        print(f"checkpoint, {launch}: {time.perf_counter() - began:.2f} s")
        await checkpoints.saved()
        await checkpoints.close()
    new, whole = disk_bytes(folder / "store", new_only=True), disk_bytes(root)
    print(f"new bytes: {new / 1e6:.1f} MB, {new / whole:.1%} of the clone's {whole / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=int, default=[5_000, 50_000])
    parser.add_argument("--clone", type=Path, help="measure the first checkpoint in a clone of this instead")
    arguments = parser.parse_args()
    if arguments.clone:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure_clone(Path(folder), arguments.clone))
        return
    for count in arguments.files:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(Path(folder), max(count, STEPS)))


if __name__ == "__main__":
    main()
