"""Recall over many memories: `python benchmarks/memory.py [COUNT]`.

Texts are drawn from a Zipf distribution of made-up words. Their vectors are synthetic, in clusters, since
the real model would need minutes for them; each query is embedded by the real model all the same, if it
can be had, so that its time counts.
"""

import asyncio
import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy

from agent_tui.extensions.memory.library import MemoryLibrary
from agent_tui.models.embeddings.local import LocalEmbedder
from agent_tui.models.embeddings.protocol import EmbedderUnavailable
from agent_tui_sessions.memory.memories import Memories
from agent_tui_sessions.memory.records import Draft
from agent_tui_sessions.sqlite import SqliteStore

SIZE = 384
QUERIES = 40
WORDS = ["".join(letters) + "x" for letters in itertools.product("bdgkmprt", "aiou", repeat=3)]
WEIGHTS = list(itertools.accumulate(1 / (rank + 10) for rank in range(len(WORDS))))
words = random.Random(1)
noise = numpy.random.default_rng(1)


def sentence(length):
    return " ".join(words.choices(WORDS, cum_weights=WEIGHTS, k=length))


def unit(rows):
    return rows / numpy.linalg.norm(rows, axis=-1, keepdims=True)


class Embedder:
    """Does the real model's work, then answers with the vector that is set."""

    name = "benchmark"
    is_ready = True

    def __init__(self, real):
        self.real = real
        self.vector = None

    async def embed(self, texts):
        if self.real:
            await self.real.embed(texts)
        return [self.vector.tolist()]


def fill(shelf, count):
    topics = noise.standard_normal((count // 100 + 1, SIZE), "f")
    vectors = unit(
        topics[noise.integers(len(topics), size=count)] + noise.standard_normal((count, SIZE), "f")
    )
    with shelf.writing() as rows:
        revisions = [rows.insert(Draft(sentence(16)), "user").revision for _ in range(count)]
        store = rows.vectors(Embedder.name)
    for start in range(0, count, 5000):
        part = slice(start, start + 5000)
        store.add(dict(zip(revisions[part], vectors[part].tolist(), strict=True)))
    return store, vectors, numpy.array(revisions)


async def time_recall(title, library, embedder, targets, length):
    times = []
    cpu_before = time.process_time()
    for embedder.vector in targets:
        began = time.perf_counter()
        await library.recall(sentence(length), 3)
        times.append((time.perf_counter() - began) * 1000)
    cpu = (time.process_time() - cpu_before) * 1000 / len(times)
    print(
        f"{title}, {length} words: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms; "
        f"{cpu:.0f} ms of CPU outside the model's process"
    )


async def main(folder, count):
    real = LocalEmbedder()
    try:
        await real.embed(["warm"])
    except EmbedderUnavailable as why:
        print(f"The time to embed a query is left out. {why}")
        real = None
    memories = Memories(SqliteStore(folder), "default", "project", str)
    store, vectors, revisions = fill(memories.project, count)
    print(f"{count:,} memories, {sum(path.stat().st_size for path in folder.rglob('*.*')) / 1e6:.0f} MB")
    targets = unit(vectors[:QUERIES] + 1.5 * unit(noise.standard_normal((QUERIES, SIZE), "f")))
    embedder = Embedder(real)
    for title, chosen in (("hybrid", embedder), ("lexical", None)):
        for length in (8, 40):
            await time_recall(
                title, MemoryLibrary(memories, chosen, folder, print, print), embedder, targets, length
            )
    exact = [set(revisions[numpy.argsort(vectors @ target)[-5:]]) for target in targets]
    kept = [len(best & set(store.nearest(it.tolist(), 5))) for best, it in zip(exact, targets, strict=True)]
    print(f"of the exact five nearest, the shortlist keeps {sum(kept) / (5 * QUERIES):.1%}")
    if real:
        await real.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100_000))
