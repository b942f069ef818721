"""Queues runs for workers that are killed at random, and checks that each run finished exactly once.

python -m benchmarks.workers --runs 200

The verdict does not rest on the ledger. It compares what the scripted provider was told, what the commands
wrote outside their worktrees, and the branches in git.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from agent_tui.runs.broker import dispatch
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.records import RunSpec
from agent_tui.testbed import Provider, say, sh
from agent_tui_sessions.postgres.store import PostgresStore
from tests.support.fixtures import Repo
from tests.support.postgres import cluster
from tests.support.redis import Workers, redis_server

STEPS = 4
UNKNOWN = "Outcome unknown"


class Witness:
    """Plays the model. Each command writes a word of its own, so one that ran twice or was lost shows."""

    def __init__(self, folder):
        self.folder = folder
        self.told = {}  # by task: each word and the result of its command, as the model last saw them
        self.answered = set()

    def __call__(self, request):
        task = re.search(r"Task (\d+)", " ".join(request.said("user")))[1]
        words = [arguments["command"].split()[1] for _, arguments in request.calls]
        self.told[task] = dict(zip(words, request.results, strict=True))
        if len(words) == STEPS:
            self.answered.add(task)
            return say("Finished.")
        return sh(f"echo {uuid.uuid4().hex} | tee -a work >> {self.folder / task}/ran; sleep 0.3")

    def faults(self, task, run_id, repo):
        if task not in self.answered:
            return ["never finished"]
        told = self.told[task]
        ran = Counter((self.folder / task / "ran").read_text().split())
        known = [word for word, result in told.items() if UNKNOWN not in result]
        moves = repo.path / ".git/logs/refs/heads/agent-tui" / run_id
        deliveries = len(moves.read_text().splitlines()) if moves.exists() else 0
        on_branch = repo.git("show", f"agent-tui/{run_id}:work").split() if deliveries else []
        found = {
            "a step ran twice": max(ran.values()) > 1,
            "a step ran and was forgotten": bool(ran.keys() - told.keys()),
            "a step was reported and never ran": not ran.keys() >= set(known),
            "its branch is not the sum of its steps": on_branch != known,
            f"its branch was written {deliveries} times": deliveries != bool(known),
        }
        return [fault for fault, happened in found.items() if happened]


def add_runs(ledger, broker, repo, witness, provider, arguments):
    runs = {}
    for task in map(str, range(arguments.runs)):
        (witness.folder / task).mkdir(parents=True)
        settings = {
            "model": "openai/gpt-4o",
            "api_base": provider.api_base(),
            "sandbox": arguments.sandbox,
            "mode": "auto",
            "add_dir": [str(witness.folder / task)],
        }
        runs[task] = ledger.add(
            RunSpec(repository=str(repo.path), prompt=f"Task {task}", settings=settings)
        ).id
        dispatch(broker, runs[task])
    return runs


def work_and_kill(ledger, start, arguments):
    """Returns the number of kills. A killed worker is started again at once."""
    chance = random.Random(arguments.seed)
    processes = {name: start(name) for name in map(str, range(arguments.workers))}
    kills, next_kill = 0, 0.0
    while ledger.list(status=("queued", "running"), limit=1):
        if any(process.poll() is not None for process in processes.values()):
            raise SystemExit("A worker ended without being killed.")
        if time.monotonic() > next_kill:
            if next_kill:
                name = chance.choice(list(processes))
                processes[name].kill()
                processes[name].wait()
                processes[name] = start(name)
                kills += 1
            next_kill = time.monotonic() + chance.uniform(0.5, 1.5) * arguments.every
        time.sleep(0.2)
    return kills


def stop_all(folder, count):
    """A killed worker's model process stays warm for the next."""
    for name in range(count):
        home = {"AGENT_TUI_HOME": str(folder / str(name))}
        subprocess.run(
            [sys.executable, "-m", "agent_tui", "stop"], env=os.environ | home, capture_output=True
        )


def measure(folder, arguments, stack):
    repo, witness = Repo(folder / "shop"), Witness(folder / "evidence")
    repo.commit({"README.md": "# Shop\n"})
    url = stack.enter_context(stack.enter_context(cluster(durable=True)).database())
    redis = stack.enter_context(redis_server())
    provider = stack.enter_context(Provider([witness] * (arguments.runs * STEPS * 20)))
    ledger = Ledger(stack.enter_context(closing(PostgresStore(url, folder / "client"))))
    workers = stack.enter_context(Workers(folder / "workers", url, redis.url))
    stack.callback(stop_all, folder / "workers", arguments.workers)

    def start(name):
        flags = ("--slots", str(arguments.slots), "--lease", str(arguments.lease))
        return workers.start(name, *flags, environment=provider.environment())

    runs = add_runs(ledger, redis.url, repo, witness, provider, arguments)
    began = time.monotonic()
    kills = work_and_kill(ledger, start, arguments)
    seconds = time.monotonic() - began

    faults = {task: found for task, run_id in runs.items() if (found := witness.faults(task, run_id, repo))}
    records = ledger.list()
    unknown = sum(UNKNOWN in result for told in witness.told.values() for result in told.values())
    print(f"{len(runs)} runs of {STEPS} steps on {arguments.workers} workers, {kills} kills, {seconds:.0f} s")
    print(f"taken over {sum(it.crashes for it in records)} times; {unknown} steps had an unknown outcome")
    print(f"the ledger says: {dict(Counter(it.status for it in records))}")
    print(f"finished exactly once: {len(runs) - len(faults)} of {len(runs)}")
    for task, found in faults.items():
        print(f"  task {task}: {'; '.join(found)} ({ledger.get(runs[task]).error})")
    return 1 if faults else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--slots", type=int, default=4)
    parser.add_argument("--every", type=float, default=3, help="the mean time between kills, in seconds")
    parser.add_argument("--lease", type=int, default=5)
    parser.add_argument("--sandbox", default="bwrap")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))).resolve()
        os.environ["AGENT_TUI_HOME"] = str(folder / "client")
        return measure(folder, arguments, stack)


if __name__ == "__main__":
    sys.exit(main())
