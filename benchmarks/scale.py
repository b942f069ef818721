"""Whether anything grows faster than its input: whole commands at the usual size and at ten times that.

python -m benchmarks.scale [files] [steps] [sessions]
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from agent_tui.testbed import Answer, Provider, call, sh
from agent_tui.wiring.stores import chosen_store
from agent_tui_sessions.journal import Journal
from benchmarks.checkpoints import create_project
from benchmarks.resume import long_session
from tests.support.fixtures import Repo

Timings = Iterator[tuple[str, float]]
LEAST_GROWTH = 0.1  # seconds; a ratio of smaller differences would only show noise


@dataclass
class Site:
    folder: Path
    provider: Provider
    environment: dict[str, str]  # the same for every command, or else the model process is not shared

    def time(self, *arguments: str) -> float:
        began = time.perf_counter()
        command = [sys.executable, "-m", "agent_tui", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, input=b"", capture_output=True)
        if done.returncode:
            sys.exit(f"{arguments} ended with {done.returncode}: {done.stderr.decode()}")
        return time.perf_counter() - began

    def run(self, *script: Answer, flags: tuple[str, ...] = ()) -> float:
        self.provider.script = list(script)
        return self.time("-p", "Go on.", "--sandbox", "docker", *self.provider.flags(), *flags)


def with_files(site: Site, count: int) -> Timings:
    create_project(site.folder, count)
    yield "the first run, with one edit", site.run(sh("echo one > new.txt"))
    yield "a run that waits for the code index", site.run(call("find_symbol", name="value_1"))
    yield "a later run, with one edit", site.run(sh("echo two > new.txt"))
    yield "undo", site.time("undo")
    yield (
        "a run with grep and glob",
        site.run(call("grep", pattern="absent"), call("glob", pattern="**/f1.py")),
    )


def with_steps(site: Site, count: int) -> Timings:
    session = asyncio.run(long_session(Repo(site.folder), count))
    yield (
        "resume, with one edit",
        site.run(sh("echo one > new.txt"), flags=("-r", session, "--max-steps", "9")),
    )
    yield "why", site.time("why", "new.txt:1")
    yield "undo", site.time("undo")
    yield "sessions show", site.time("sessions", "show")
    yield "sessions export, as a page", site.time("sessions", "export", session, "../session.html")
    yield "sessions export", site.time("sessions", "export", session, "../session.zip")
    yield "fork", site.time("fork", session)
    yield "rewind", site.time("rewind", session, str(count // 2))
    yield "sessions delete", site.time("sessions", "delete", session)
    yield "sessions import", site.time("sessions", "import", "../session.zip")


def with_sessions(site: Site, count: int) -> Timings:
    session = asyncio.run(long_session(Repo(site.folder), 10))
    copy_session(session, count)
    yield "sessions list", site.time("sessions", "list")
    yield "sessions search", site.time("sessions", "search", "seq")
    yield "stats", site.time("stats")
    yield "a new run", site.run(sh("echo one > new.txt"))
    yield "sessions delete", site.time("sessions", "delete", session)
    yield "sessions backup", site.time("sessions", "backup", "../backup.zip")


def copy_session(session: str, count: int) -> None:
    with closing(chosen_store()) as store, store.transaction():
        project = store.find(session).project
        events = store.events(session)
        for _ in range(count - 1):
            with closing(Journal.create(store, project)) as journal:
                for event in events:
                    journal.append(event)


INPUTS = {"files": (with_files, 5000), "steps": (with_steps, 1000), "sessions": (with_sessions, 200)}


def measure(timings: Callable[[Site, int], Timings], count: int, provider: Provider) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        os.environ["AGENT_TUI_HOME"] = str(folder / "state")
        # A run elsewhere warms the model process, whose start would hide any growth.
        (folder / "warm").mkdir()
        warm = Site(folder / "warm", provider, dict(os.environ))
        try:
            warm.run()
            return dict(timings(replace(warm, folder=folder / "project"), count))
        finally:
            warm.time("stop")


def best_of(rounds: Sequence[dict[str, float]]) -> dict[str, float]:
    return {what: min(times[what] for times in rounds) for what in rounds[0]}


def report(name: str, provider: Provider, rounds: int) -> None:
    timings, usual = INPUTS[name]
    measured = [
        [measure(timings, count, provider) for count in (4, usual, usual * 10)] for _ in range(rounds)
    ]
    tiny, small, large = map(best_of, zip(*measured, strict=True))
    print(f"{name:38} {4:>8} {usual:>8,} {usual * 10:>8,}  growth above the first column")
    for what, base in tiny.items():
        added = small[what] - base
        growth = f"{(large[what] - base) / added:.1f}x" if added >= LEAST_GROWTH else "-"
        print(f"  {what:36} {base:7.2f}s {small[what]:7.2f}s {large[what]:7.2f}s  {growth}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=list(INPUTS))
    parser.add_argument("--rounds", type=int, default=2, help="each figure is the best of these")
    arguments = parser.parse_args()
    with Provider() as provider:
        os.environ.update(provider.environment(), CI="", AGENT_TUI_KEEP_WARM="1")
        for name in arguments.inputs:
            report(name, provider, arguments.rounds)


if __name__ == "__main__":
    main()
