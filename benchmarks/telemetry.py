"""What a collector adds to the end of a run, and how long `stats` takes on a large store.

python -m benchmarks.telemetry [--sessions 2000]
"""

import argparse
import asyncio
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agent_tui.models.scripted import call
from agent_tui.telemetry import exporter
from agent_tui_sessions import events as kinds
from agent_tui_sessions.records import Charge, ToolCall, Usage
from agent_tui_sessions.sqlite import SqliteStore
from agent_tui_sessions.store import SessionInfo, new_id
from tests.support.collector import collecting
from tests.support.engines import run_turn
from tests.support.fixtures import Repo

STEPS = 20
MODELS = {"anthropic/claude-sonnet-5-5": 0.012, "openai/gpt-6-luna": 0.002, "openai/in-house": None}
TOOLS = {"read_file": (0.004, 0.02), "shell": (2, 0), "edit_file": (0.02, 0.1), "web_fetch": (1, 0.3)}


async def slow_answer(request):
    await asyncio.sleep(2.5)
    return call("read_file", path="README.md")


def time_exits(repo):
    with collecting() as healthy, collecting() as hanging, collecting() as busy, socket.socket() as closed:
        hanging.answering.clear()
        busy.statuses = {"/v1/traces": 503, "/v1/metrics": 503}
        closed.bind(("127.0.0.1", 0))
        reads = [call("read_file", path="README.md")]
        for name, url, replies in [
            ("healthy", healthy.url, reads),
            ("refusing connections", f"http://127.0.0.1:{closed.getsockname()[1]}", reads),
            ("answering 503", busy.url, reads),
            ("hanging, instant run", hanging.url, reads),
            ("hanging, 2.5 s run", hanging.url, [*reads, slow_answer]),
        ]:
            os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = url
            times = [last_flush(repo, replies) for _ in range(3)]
            print(f"last flush, collector {name}: {statistics.median(times) * 1000:.0f} ms")
    del os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]


def last_flush(repo, replies):
    asyncio.run(run_turn(repo, replies))
    began = time.perf_counter()
    exporter.shutdown()
    return time.perf_counter() - began


def add_session(store, project, chance):
    at = time.time() - chance.triangular(0, 14, 2) * 86400
    (model,) = chance.choices(list(MODELS), [10, 5, 1])
    info = SessionInfo(new_id(), project, status="done", model=model, created=at, updated=at)
    store.save(info)
    events = [kinds.UserMessage(text="Fix it.")]
    for step in range(1, STEPS + 1):
        (tool,) = chance.choices(list(TOOLS), [8, 6, 4, 1])
        seconds, failing = TOOLS[tool]
        usage = Usage(input_tokens=9000, cached_tokens=chance.randrange(5000, 9000), output_tokens=300)
        made = ToolCall(id="call", name=tool, arguments="x" * 400, step=step)
        charge = Charge(usage=usage, cost_usd=MODELS[model])
        events += [
            kinds.ModelResponse(model=model, calls=[made], charge=charge, seconds=chance.expovariate(0.3)),
            kinds.ToolStarted(step=step, tool=tool, title=""),
            kinds.ToolFinished(step=step, tool=tool, title="", outcome="ok", text="a line of output\n" * 100),
        ]
        row = (info.id, project, model, tool, at, chance.random() < failing, chance.expovariate(1 / seconds))
        store.execute("INSERT INTO tool_calls VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
    events.append(kinds.TurnEnded(status=chance.choices(["done", "interrupted", "failed"], [16, 3, 1])[0]))
    pace = chance.expovariate(1)
    numbered = [it.model_copy(update={"seq": seq, "at": at + seq * pace}) for seq, it in enumerate(events, 1)]
    store.insert_events(info.id, numbered)


def fill(home, sessions):
    store, chance = SqliteStore(home), random.Random(1)
    projects = [store.project_at(Path.home() / "code" / name) for name in ("shop", "billing", "website")]
    with store.transaction():
        for project in chance.choices(projects, [6, 3, 1], k=sessions):
            add_session(store, project, chance)
    store.close()


def time_stats(sessions):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "agent_tui", "stats"], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    print(f"stats on {sessions:,} sessions of {STEPS} steps: {statistics.median(times):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=2000)
    sessions = parser.parse_args().sessions
    for name in [name for name in os.environ if name.startswith(("OTEL_", "AGENT_TUI_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        os.environ["AGENT_TUI_HOME"] = str(home)
        repo = Repo(Path(scratch, "repo").resolve())
        repo.commit({"README.md": "# Sample\n"})
        time_exits(repo)
        fill(home, sessions)
        time_stats(sessions)


if __name__ == "__main__":
    main()
