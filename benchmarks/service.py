"""Many sessions at once on a real service: its own process, real sandboxes, and litellm over HTTP.

python -m benchmarks.service --sessions 100 --sandbox bwrap

The scripted provider answers no session until all have asked, so all are under way together. An event's delay
runs from its time stamp, which is set before it is committed, until a client has parsed it. Half of the
clients read SSE and half a WebSocket.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import tempfile
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import httpx
from websockets.asyncio.client import connect

from agent_tui.testbed import Provider, call, say, sh
from tests.support.fixtures import Repo
from tests.support.service import bearer, serve_process

TARGET_SECONDS = 0.25
CONFIG = """
version = 1
limits = { requests_per_minute = 1000000, active_runs = 10000, streams = 10000, budget = { usd = 100000 } }
repositories.sample.source = "repo"
"""


@dataclass
class Tally:
    delays: list = field(default_factory=list)
    probes: list = field(default_factory=list)
    errors: list = field(default_factory=list)


def script(arguments):
    all_have_asked = threading.Barrier(arguments.sessions, timeout=900)

    def reply(request):
        step = len(request.results)
        if step == 0:
            all_have_asked.wait()
        calls = [
            sh(f"grep -c def src/module_{step}.py"),
            call("read_file", path=f"src/module_{step}.py"),
            call("write_file", path=f"notes/{step}.txt", content="A note.\n"),
        ]
        answer = calls[step % 3] if step < arguments.steps else say()
        seconds = random.uniform(0.5, 1.5) * arguments.reply_seconds
        return replace(answer, text="Here is what I do next, and why. " * 3, seconds=seconds)

    return [reply] * (arguments.sessions * (arguments.steps + 1) * 2)


async def over_sse(client, run_id):
    async with client.stream("GET", f"/v1/runs/{run_id}/events") as response:
        async for line in response.raise_for_status().aiter_lines():
            if line.startswith("data: "):
                yield json.loads(line.removeprefix("data: "))


async def over_socket(client, run_id):
    url = str(client.base_url.copy_with(scheme="ws", path=f"/v1/runs/{run_id}/socket"))
    headers = {"Authorization": client.headers["Authorization"]}
    async with connect(url, additional_headers=headers, proxy=None, open_timeout=120) as socket:
        async for message in socket:
            yield json.loads(message)


async def session(client, number, steps, tally):
    created = await client.post("/v1/runs", json={"repository": "sample", "prompt": f"Do task {number}."})
    run_id = created.raise_for_status().json()["id"]
    events = []
    async for frame in (over_sse, over_socket)[number % 2](client, run_id):
        if "seq" in frame:
            tally.delays.append(time.time() - frame["at"])
            events.append(frame)
    run = (await client.get(f"/v1/runs/{run_id}")).raise_for_status().json()
    patch = (await client.get(f"/v1/runs/{run_id}/patch")).raise_for_status().text
    outcomes = [event["outcome"] for event in events if event["type"] == "tool_finished"]
    problems = {
        f"it ended as {run['status']}: {run['result']}": run["status"] != "done",
        f"its steps ended as {outcomes}": outcomes != ["ok"] * steps,
        "a model call failed": any(event["type"] == "model_failed" for event in events),
        "events were lost or repeated": [event["seq"] for event in events] != list(range(1, len(events) + 1)),
        "its patch is wrong": patch.count("+A note.") != steps // 3,
    }
    tally.errors += [f"{run_id}: {problem}" for problem, holds in problems.items() if holds]


async def probe(client, tally):
    """A stalled event loop stamps its events late, which their delays would not show."""
    while True:
        began = time.monotonic()
        (await client.get("/healthz")).raise_for_status()
        tally.probes.append(time.monotonic() - began)
        await asyncio.sleep(0.25)


async def load(process, arguments):
    tally = Tally()
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    options = {"headers": bearer(process.key), "timeout": 900, "limits": limits, "trust_env": False}
    async with httpx.AsyncClient(base_url=process.url, **options) as client:
        probing = asyncio.create_task(probe(client, tally))
        sessions = (session(client, number, arguments.steps, tally) for number in range(arguments.sessions))
        tally.errors += map(repr, filter(None, await asyncio.gather(*sessions, return_exceptions=True)))
        if not probing.cancel():
            tally.errors.append(f"/healthz: {probing.exception()!r}")
    return tally


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def spread(values):
    figures = {"median": statistics.median(values), "p95": p95(values), "worst": max(values)}
    return ", ".join(f"{name} {seconds * 1000:.0f} ms" for name, seconds in figures.items())


def measure(folder, arguments):
    os.environ |= {"AGENT_TUI_HOME": str(folder / "home"), "AGENT_TUI_KEEP_WARM": "0"}
    Repo(folder / "repo").commit(
        {f"src/module_{n}.py": f"def f():\n    return {n}\n" * 40 for n in range(100)}
    )
    (folder / "server.toml").write_text(CONFIG)
    with Provider(script(arguments)) as provider:
        flags = ["--config", "server.toml", "--slots", str(arguments.sessions), *provider.flags()]
        flags += [
            "--sandbox",
            arguments.sandbox,
            *(["--image", "host"] if arguments.sandbox == "docker" else []),
        ]
        with serve_process(folder, *flags, environment=provider.environment()) as process:
            began = time.monotonic()
            return asyncio.run(load(process, arguments)), time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100)
    parser.add_argument("--steps", type=int, default=9, help="tool calls in each session")
    parser.add_argument("--reply-seconds", type=float, default=3, help="how long a reply streams, on average")
    parser.add_argument("--sandbox", choices=("bwrap", "docker"), default="bwrap")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tally, seconds = measure(Path(scratch).resolve(), arguments)
    print(f"{arguments.sessions} sessions of {arguments.steps} steps in {arguments.sandbox}: {seconds:.0f} s")
    print(f"{len(tally.errors)} errors", *tally.errors[:10], sep="\n  ")
    print(f"{len(tally.delays):,} events delivered: {spread(tally.delays)}")
    print(f"/healthz meanwhile: {spread(tally.probes)}")
    raise SystemExit(bool(tally.errors) or p95(tally.delays) > TARGET_SECONDS)


if __name__ == "__main__":
    main()
