"""Runs a task many times with seeded faults, over HTTP and in Docker, and checks how each run ends.

python -m benchmarks.chaos --runs 200
"""

import argparse
import logging
import os
import re
import sys
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from agent_tui.testbed import Faults, Testbed, call, say, sh, together

WIRES = ("openai", "anthropic", "gemini", "responses", "bedrock", "ollama")
RATES = (0.1, 0.15, 0.2, 0.3, 0.45)  # from a few faults in a run to the limit
BEFORE = {
    "total.sh": "echo $(($1 - $2))\n",
    "ledger": "",
    "check.sh": 'test "$(sh total.sh 2 3)" = 5 && test -f docs/total.md\n',
}
AFTER = {"total.sh": "echo $(($1 + $2))\n", "docs/total.md": "Adds two numbers.\n", "built": "5\n"}
SUB_TASK = "Write the total of 2 and 3 to the file `built`."
HOOKS = [{"on": point, "command": "true"} for point in ("prompt", "before_tool", "after_tool", "stop")]
ANSWER = "The total is right now."
# A stop is clear if it names the cause and what to do about it.
CLEAR_STOPS = {
    "full disk": r"No space left on device.*Free some disk space",
    "refused key": r"Incorrect API key.*agent-tui login",
    "spent quota": r"The quota is spent\. Add credit",
}


def next_move(request):
    """Stands in for a model: it goes by the history alone, and does again what has not worked."""
    heard = "\n".join(map(str, request.results))
    # Each command leaves a word of its own in the ledger, so one that ran twice shows.
    stamp = f"echo {uuid.uuid4().hex} >> ledger"
    if any(SUB_TASK in text for text in request.said("user")):
        if "built-5" in heard:
            return say("It is built-5.")
        return sh(f'{stamp}; sh total.sh 2 3 > built; echo "built-$(cat built)"')
    if "$1 - $2" not in heard or "[exit code 1]" not in heard:
        reads = [call("read_file", path=name) for name in ("total.sh", "check.sh")]
        return together(*reads, sh(f"{stamp}; sh check.sh"))
    if "fixed-5" not in heard:
        edit = call("edit_file", path="total.sh", old_string="$1 - $2", new_string="$1 + $2")
        return together(edit, sh(f'{stamp}; echo "fixed-$(sh total.sh 2 3)"'))
    if "noted-Adds" not in heard:
        write = call("write_file", path="docs/total.md", content=AFTER["docs/total.md"])
        return together(write, sh(f'{stamp}; echo "noted-$(cat docs/total.md)"'))
    return say(ANSWER) if "built-5" in heard else call("delegate", task=SUB_TASK)


def flaws_of(trial):
    yield from trial.problems
    if (trial.status, trial.answer) != ("done", ANSWER):
        yield f"It ended as {trial.status}: {trial.error}"
    for name, text in AFTER.items():
        path = trial.folder / name
        if not path.exists() or path.read_text() != text:
            yield f"{name} is not as it should be."
    words = (trial.folder / "ledger").read_text().split()
    if len(words) != len(set(words)):
        yield f"A command ran twice: {words}"
    for made in trial.calls:
        ran = any(f"echo {word} " in made.arguments for word in words)
        if ran and made.output.startswith("Not run"):
            yield f"A command that ran was reported as not run: {made.arguments}"
        if made.tool == "shell" and made.outcome == "ok" and not ran:
            yield f"A command that did not run was reported as done: {made.arguments}"
    yield from (f"An unclear stop: {stop}" for stop in trial.stops if not cause_of(stop))


def cause_of(stop):
    return next((name for name, pattern in CLEAR_STOPS.items() if re.search(pattern, stop)), None)


def faulty_run(testbed, seed, **settings):
    return testbed.run(
        [next_move] * 100,
        "total.sh subtracts. Make it add, document it and build.",
        files=BEFORE,
        faults=Faults(seed, rate=RATES[seed % len(RATES)]),
        wire=WIRES[seed % len(WIRES)],
        mode="auto",
        hooks=HOOKS,
        check="sh check.sh",
        check_retries=20,  # a check that is killed has failed
        **settings,
    )


class Tracebacks(logging.Handler):
    """Hears of what never reaches the user, such as an exception in a background task."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.seen = []

    def emit(self, record):
        self.seen.append(f"Logged: {self.format(record)}")


def run_seeds(seeds, settings):
    tracebacks = Tracebacks()
    logging.getLogger().addHandler(tracebacks)
    totals = Counter()
    with tempfile.TemporaryDirectory() as home:
        os.environ["AGENT_TUI_HOME"] = home
        with Testbed() as testbed:
            for seed in seeds:
                trial = faulty_run(testbed, seed, **settings)
                flaws = [*flaws_of(trial), *tracebacks.seen]
                tracebacks.seen.clear()
                if flaws:
                    print(f"seed {seed}:", *flaws, *trial.faults, sep="\n  ", flush=True)
                ending = "finished after a stop and a resume" if trial.stops else "finished without a stop"
                totals[f"runs {'with a flaw' if flaws else ending}"] += 1
                totals["runs in which no fault fired"] += not trial.faults
                totals["faults in all"] += len(trial.faults)
                totals.update(f"faults, {fault.kind} ({fault.way})" for fault in trial.faults)
                totals.update(f"stops, {cause_of(stop) or 'unclear'}" for stop in trial.stops)
                testbed.discard(trial)
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="the first one")
    parser.add_argument("--jobs", type=int, default=1, help="each has a model process of its own")
    parser.add_argument("--sandbox", default="docker")
    parser.add_argument("--image")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    settings = {"sandbox": arguments.sandbox, "image": arguments.image}
    shares = [seeds[job :: arguments.jobs] for job in range(arguments.jobs)]
    began = time.monotonic()
    totals = Counter({"runs with a flaw": 0})
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        for counts in pool.map(partial(run_seeds, settings=settings), shares):
            totals.update(counts)
    print(f"runs: {arguments.runs}, in {time.monotonic() - began:.0f} s")
    for name, count in sorted(totals.items()):
        print(f"{name}: {count}")
    return int(totals["runs with a flaw"] > 0)


if __name__ == "__main__":
    sys.exit(main())
