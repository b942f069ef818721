"""How long a very long session takes to open, and to reach its next request.

python -m benchmarks.resume --steps 10000
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import Compacted, Decided, ModelResponse, ToolFinished, ToolStarted
from agent_tui_sessions.journal import Journal
from tests.support.engines import opened, run_turn
from tests.support.fixtures import Repo

STEPS_BETWEEN_SUMMARIES = 200


async def long_session(repo, steps):
    """Copies the events of one real step, with about 1 kB of output, and compacts as a real run would."""
    engine = await run_turn(repo, [call("shell", command="seq 280")])
    kinds = (ModelResponse, Decided, ToolStarted, ToolFinished)
    response, *rest = (next(it for it in engine.state.log if isinstance(it, kind)) for kind in kinds)
    store = engine.store
    journal = Journal(store, store.find(engine.id))
    with store.transaction():
        for step in range(2, steps + 1):
            if step % STEPS_BETWEEN_SUMMARIES == 1:
                journal.append(Compacted(kind="summary", upto_seq=journal.state.seq, summary="Notes."))
            calls = [response.calls[0].model_copy(update={"step": step, "id": f"call_{step}"})]
            journal.append(response.model_copy(update={"calls": calls}))
            for event in rest:
                journal.append(event.model_copy(update={"step": step}))
    journal.close()
    return engine.id


async def resume(repo, session):
    asked = []
    began = time.perf_counter()
    async with opened(repo, [lambda _: asked.append(time.perf_counter()) or say()], session) as engine:
        ready = time.perf_counter()
        engine.send("Go on.")
        await engine.wait()
    return ready - began, asked[0] - began


async def main(steps):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGENT_TUI_HOME"] = f"{folder}/state"
        repo = Repo(Path(folder).resolve() / "repo")
        session = await long_session(repo, steps)
        opening, asking = zip(*[await resume(repo, session) for _ in range(7)], strict=True)
    opened_in, asked_in = statistics.median(opening), statistics.median(asking)
    print(f"{steps} steps: open {opened_in:.2f} s, next request {asked_in:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    asyncio.run(main(parser.parse_args().steps))
