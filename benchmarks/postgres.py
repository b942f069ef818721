"""What the PostgreSQL store costs, on a server of its own: `python -m benchmarks.postgres [SIZE]`.

SIZE is the number of events, of files in the repository, and of memories.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from agent_tui_sandboxes.checkpoints.remote import CheckpointSender, fetch
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.events import UserMessage
from agent_tui_sessions.memory import search as memory_search
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.records import Draft
from agent_tui_sessions.postgres.store import PostgresStore
from agent_tui_sessions.search import search
from tests.support.logs import open_log
from tests.support.postgres import cluster

DIMENSIONS = 384
noise = random.Random(1)
WORDS = ["".join(noise.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(20_000)]


def text(words):
    return " ".join(WORDS[int(len(WORDS) ** noise.random()) - 1] for _ in range(words))


def vector():
    return [noise.gauss(0, 1) for _ in range(DIMENSIONS)]


def report(title, work, times=20):
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    print(f"{title}: median {statistics.median(seconds) * 1000:.1f} ms, worst {max(seconds) * 1000:.1f} ms")


def sessions(store, size):
    journals = [open_log(store, []) for _ in range(100)]
    report(
        f"append, {size:,} times", lambda: noise.choice(journals).append(UserMessage(text=text(150))), size
    )
    store.execute("VACUUM ANALYZE")  # as the server does by itself within a minute
    report("poll a log's tail", lambda: store.events(journals[0].id, journals[0].state.seq))
    report("list 100 open sessions", store.sessions)
    report("search for two words", lambda: search(store, text(2)))

    def take_over():
        with closing(store.reopened()) as other:
            other.take_over(journals.pop().id)
        journals[0].append(UserMessage(text="still ours"))

    report("connect, take one over, and regain the others", take_over, 5)


async def checkpoints(store, folder, size):
    root = folder / "project"
    for number in range(size):
        (root / str(number % 100)).mkdir(parents=True, exist_ok=True)
        (root / f"{number % 100}/{number}.txt").write_text(text(500))
    taker = Checkpoints(folder / "here", Workspace(root, root), "one")
    sender = CheckpointSender(folder / "here", store.depot, "one", lambda content: False)
    first = (await taker.snapshot()).id
    report(f"send a first checkpoint of {size:,} files", lambda: sender.send(first), 1)
    later = []
    for _ in range(20):
        (root / "0/0.txt").write_text(text(500))
        later.append((await taker.snapshot()).id)
    report("send a step's checkpoint", lambda: sender.send(later.pop()))
    report("fetch the first into an empty folder", lambda: fetch(folder / "there", store.depot, [first]), 1)
    await taker.close()


def memory(store, size):
    memories = Memories(store, "default", "project", str)
    for start in range(0, size, 500):
        with memories.project.writing() as rows:
            made = [rows.insert(Draft(text(16)), "user").revision for _ in range(min(500, size - start))]
        rows.vectors("model").add({revision: vector() for revision in made})
    store.execute("VACUUM ANALYZE")
    meaning = memory_search.QueryVector("model", vector())
    report(f"search {size:,} memories by words", lambda: memory_search.search(memories, text(8), 5))
    report("and by meaning too", lambda: memory_search.search(memories, text(8), 5, meaning))


def main(size):
    with (
        tempfile.TemporaryDirectory() as name,
        cluster(durable=True) as server,
        server.database() as url,
        closing(PostgresStore(url, Path(name))) as store,
    ):
        sessions(store, size)
        asyncio.run(checkpoints(store, Path(name).resolve(), size))
        memory(store, size)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
