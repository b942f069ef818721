"""What ignored and large files cost: `python -m benchmarks.ignored_data [SANDBOX]`. Needs 3 GB of disk."""

import argparse
import asyncio
import os
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from agent_tui.models.scripted import call
from tests.support.engines import opened, until
from tests.support.fixtures import Repo

RUNS = 5
SMALL_FILES, LARGE_FILES, LARGE_BYTES = 10_000, 9, 100_000_000


def add_data(folder: Path) -> None:
    """1 GB that does not compress."""
    for number in range(SMALL_FILES):
        path = folder / f"images/{number // 500}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(10_000))
    for number in range(LARGE_FILES):
        (folder / f"part-{number}.bin").write_bytes(os.urandom(LARGE_BYTES))
    os.sync()


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


async def launch(repo: Repo, sandbox: str) -> tuple[float, float]:
    """Seconds until the first command's result, and until all is saved. The model answers at once."""
    began = time.perf_counter()
    script = [call("shell", command="touch made")]
    async with opened(repo, script, mode="auto", sandbox=sandbox) as engine:
        engine.send("Work.")
        await until(lambda: any(step.finished for step in engine.state.steps.values()), 600)
        first = time.perf_counter() - began
        await until(lambda: not getattr(engine.checkpoints, "is_saving", False), 600)
        return first, time.perf_counter() - began


async def starts(repo: Repo, state: Path, sandbox: str, title: str) -> None:
    new, later = [], []
    for _ in range(RUNS):
        shutil.rmtree(state, ignore_errors=True)
        new.append(await launch(repo, sandbox))
        later.append(await launch(repo, sandbox))
    for name, runs in (("first launch", new), ("later launch", later)):
        first, saved = (statistics.median(times) for times in zip(*runs, strict=True))
        print(f"{title}, {name}: first result {first:.2f} s, all saved {saved:.2f} s", flush=True)
    print(f"{title}: the store takes {megabytes(state):.0f} MB")


async def appends(repo: Repo, state: Path) -> None:
    shutil.rmtree(state)
    repo.write({"events.txt": random.Random(2).randbytes(2_500_000).hex("\n", 32)})
    script = [call("shell", command=f"echo line {number} >> events.txt") for number in range(60)]
    async with opened(repo, script, mode="auto") as engine:
        engine.send("Work.")
        await engine.wait()
    print(f"60 appends to a 5 MB file: the store takes {megabytes(state):.0f} MB")


async def measure(folder: Path, sandbox: str) -> None:
    state = folder / "state"
    os.environ["AGENT_TUI_HOME"] = str(state)
    repo = Repo(folder / "project")
    # Not code, since the first request would wait for the code index.
    repo.commit(
        {".gitignore": "data/\n", **{f"src/{n // 25}/{n}.txt": f"line {n}\n" * 100 for n in range(500)}}
    )
    await launch(repo, sandbox)  # imports
    await starts(repo, state, sandbox, "500 tracked files")
    add_data(repo.path / "data")
    await starts(repo, state, sandbox, "with 1 GB in 10,009 ignored files")
    shutil.rmtree(repo.path / "data")
    await appends(repo, state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandbox", nargs="?", default="bwrap")
    sandbox = parser.parse_args().sandbox
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder).resolve(), sandbox))


if __name__ == "__main__":
    main()
