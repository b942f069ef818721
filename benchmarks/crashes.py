"""Kills a working agent at random moments, resumes it, and checks that nothing was lost or run twice.

python -m benchmarks.crashes --kills 1000
"""

import argparse
import asyncio
import os
import random
import signal
import sys
import tempfile
import time
import uuid
from collections import Counter
from importlib import import_module
from itertools import islice
from pathlib import Path

from agent_tui.models.catalog import lookup
from agent_tui.models.scripted import call
from agent_tui_sessions.events import ToolFinished, ToolStarted
from agent_tui_sessions.sqlite import SqliteStore
from agent_tui_sessions.state import State
from tests.support.engines import DEFAULTS, open_engine, run_turn, together
from tests.support.fixtures import Repo
from tests.support.strict_model import StrictModel

KILLS_A_SESSION = 25
# A process lives for up to this many events, which is two rounds of calls, and a moment longer.
MOST_EVENTS = 30
LONGEST_MOMENT = 0.008


def next_reply(_):
    """Each command writes a word of its own to the ledger, so one that ran twice shows."""
    first, second = (call("shell", command=f"echo {uuid.uuid4().hex} >> ledger") for _ in range(2))
    edit = call("write_file", path=f"files/{uuid.uuid4().hex}", content="x")
    return together(first, call("read_file", path="ledger"), edit, second)


async def work(repo, session, sandbox, report):
    """Reports each event as it is published, and ends only by being killed."""
    model = StrictModel([next_reply] * 10_000)
    engine = await open_engine(repo, model, session, mode="auto", sandbox=sandbox, context_window=20_000)
    engine.parts.journal.listeners.append(
        lambda event: os.write(report, f"{event.seq} {event.at!r}\n".encode())
    )
    if engine.state.unfinished:
        engine.carry_on()
    else:
        engine.send("Keep going.")
    await engine.wait()
    print(f"The run ended by itself: {engine.error}", file=sys.stderr)


def live_and_die(repo, session, sandbox, chance):
    """The events that were published before the kill, as (seq, time)."""
    read_end, write_end = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            asyncio.run(work(repo, session, sandbox, write_end))
        finally:
            os._exit(1)
    os.close(write_end)
    with open(read_end) as reports:
        lines = list(islice(reports, chance.randint(1, MOST_EVENTS)))
        time.sleep(chance.uniform(0, LONGEST_MOMENT))
        os.kill(child, signal.SIGKILL)
        if not os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            raise SystemExit("A resumed run failed before it was killed.")
        return {(int(seq), float(at)) for seq, at in map(str.split, [*lines, *reports])}


def one_session(repo, kills, sandbox, chance):
    session = asyncio.run(finish(repo, None, sandbox))
    published = set()
    for _ in range(kills):
        published |= live_and_die(repo, session, sandbox, chance)
    asyncio.run(finish(repo, session, sandbox))
    store = SqliteStore(Path(os.environ["AGENT_TUI_HOME"]))
    state = State(store.events(session))
    store.close()
    return audit(repo, state, published)


async def finish(repo, session, sandbox):
    engine = await run_turn(repo, StrictModel(), session=session, sandbox=sandbox)
    engine.store.close()  # a connection must not cross a fork
    if engine.state.status != "done":
        raise SystemExit(f"The session could not be finished: {engine.error}")
    return engine.id


def audit(repo, state, published):
    words = repo.read("ledger").decode().split()
    started = {
        event.title.split()[1]
        for event in state.log
        if isinstance(event, ToolStarted) and event.tool == "shell"
    }
    results = Counter(event.step for event in state.log if isinstance(event, ToolFinished))
    return Counter(
        events=len(published),
        commands=len(words),
        caught_mid_call=sum(step.finished.outcome == "unknown" for step in state.steps.values()),
        lost_events=len(published - {(event.seq, event.at) for event in state.log}),
        run_twice=len(words) - len(set(words)),
        run_unrecorded=len(set(words) - started),
        without_one_result=sum(results[number] != 1 for number in state.steps),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sandbox", default="local")
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    # Loaded once, ahead of the forks.
    import_module("agent_tui.wiring.engine")
    import_module("agent_tui.wiring.extensions")
    lookup(DEFAULTS["model"])
    totals = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGENT_TUI_HOME"] = f"{folder}/state"
        for done in range(0, arguments.kills, KILLS_A_SESSION):
            repo = Repo(Path(folder).resolve() / f"repo-{done}")
            repo.write({"ledger": ""})
            kills = min(KILLS_A_SESSION, arguments.kills - done)
            totals.update(one_session(repo, kills, arguments.sandbox, chance))
    print(f"kills: {arguments.kills}")
    for name, count in totals.items():
        print(f"{name.replace('_', ' ')}: {count}")
    faults = ("lost_events", "run_twice", "run_unrecorded", "without_one_result")
    return int(any(totals[name] for name in faults))


if __name__ == "__main__":
    sys.exit(main())
