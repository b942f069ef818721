"""Times the code index, and measures its search. Run from the project's root.

python -m benchmarks.code_index speed [PACKAGE]      (litellm)
python -m benchmarks.code_index recall [PACKAGE...]  (rich and docker; downloads the embedding model once)
"""

import ast
import asyncio
import random
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from agent_tui.extensions.code.search import CANDIDATES, CodeSearch, fused
from agent_tui.models.embeddings.local import LocalEmbedder
from agent_tui_sandboxes.code_index.passages import Passage, search_words
from agent_tui_sandboxes.code_index.repo_map import repository_map
from tests.support.code_index import CodeToolRunner

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
MIN_WORDS = 4
MAX_QUESTIONS = 400


class Question(NamedTuple):
    text: str
    path: str
    line: int  # of the definition that answers it


def copy_package(name: str, runner: CodeToolRunner) -> None:
    folder = Path(find_spec(name).origin).parent
    for path in folder.rglob("*.py"):
        target = runner.root / name / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


async def milliseconds(work: Awaitable[object]) -> float:
    start = time.perf_counter()
    await work
    return (time.perf_counter() - start) * 1000


def show(label: str, times: list[float]) -> None:
    spread = f"   median of {len(times)}; worst {max(times):.0f}" if len(times) > 1 else ""
    print(f"{label:<48}{statistics.median(times):9.1f} ms{spread}")


def processor_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


async def speed(runner: CodeToolRunner, package: str) -> None:
    def refresh() -> Awaitable[object]:
        return runner.index.ask(lambda view: None, seconds=600)

    copy_package(package, runner)
    paths = sorted(runner.root.rglob("*.py"))
    print(f"{package}: {len(paths):,} files, {sum(path.stat().st_size for path in paths) / 1e6:.0f} MB")
    before = processor_seconds()
    show("cold", [await milliseconds(refresh())])
    print(f"  {processor_seconds() - before:.1f} s of processor time")
    times = []
    for _ in range(5):
        await runner.reopen()
        times.append(await milliseconds(refresh()))
    show("refresh in a new session", times)
    show("refresh, nothing changed", [await milliseconds(refresh()) for _ in range(20)])
    times = []
    for path in random.Random(1).sample(paths, 10):
        path.write_bytes(path.read_bytes() + b"\nedited = True\n")
        times.append(await milliseconds(refresh()))
    show("refresh after an edit", times)
    names = [name for (name,) in runner.index.cache.rows("SELECT name FROM symbols WHERE kind != 'variable'")]
    sample = random.Random(1).sample(sorted(set(names)), 100)
    show("find_symbol, names at random", [await milliseconds(runner.find(name)) for name in sample])
    commonest = [name for name, _ in Counter(names).most_common(20)]
    show("find_symbol, the commonest names", [await milliseconds(runner.find(name)) for name in commonest])
    show("repository map", [await milliseconds(runner.index.ask(lambda view: repository_map(view, 1800)))])
    runner.embedder.failure = "Left out of this benchmark."
    for label in ("search_code by words, the first time", "search_code by words, again"):
        show(label, [await milliseconds(runner.call("search_code", query="retry after a rate limit"))])
    await runner.reopen()
    size = sum(path.stat().st_size for path in runner.cache_folder.iterdir())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"  {size / 1e6:.0f} MB on disk; peak memory of the main process {peak / 1e3:.0f} MB (on Linux)")


def take_docstrings(path: Path, name: str) -> Iterator[Question]:
    """Blanks every docstring in a file. The first paragraph of each function's becomes a question."""
    text = path.read_text()
    lines = text.split("\n")
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, DOCUMENTED) and (docstring := ast.get_docstring(node)):
            start, end = node.body[0].lineno, node.body[0].end_lineno
            lines[start - 1 : end] = [lines[start - 1][: node.body[0].col_offset] + "..."] + [""] * (
                end - start
            )
            words = docstring.split("\n\n")[0].split()
            if len(words) >= MIN_WORDS and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield Question(" ".join(words), name, node.lineno)
    path.write_text("\n".join(lines))


def questions_of(runner: CodeToolRunner) -> list[Question]:
    """A docstring that several functions share has no one answer."""
    paths = sorted(runner.root.rglob("*.py"))
    found = [it for path in paths for it in take_docstrings(path, runner.files.workspace.display(path))]
    counts = Counter(question.text for question in found)
    unique = [question for question in found if counts[question.text] == 1]
    return random.Random(1).sample(unique, min(len(unique), MAX_QUESTIONS))


async def recall(runner: CodeToolRunner, package: str) -> None:
    copy_package(package, runner)
    questions = questions_of(runner)
    embedder = LocalEmbedder()
    search = CodeSearch(runner.index, embedder)
    embedding = await milliseconds(search.fill())
    view = runner.index.view()

    def answers(question: Question, passage: Passage) -> bool:
        return question.path in view.names[passage.content] and passage.first <= question.line <= passage.last

    hits: Counter[str] = Counter()
    for question in questions:
        lexical = search_words(view, question.text, CANDIDATES)
        vector = await search.by_meaning(view, question.text, lexical)
        rankings = {"lexical": lexical, "vector": vector, "hybrid": fused(lexical, vector)}
        rankings["hybrid at first"] = fused(lexical, await search.by_meaning(view, question.text, lexical, 0))
        for method, ranking in rankings.items():
            hits[method] += any(answers(question, passage) for passage in ranking[:5])
    await embedder.close()
    ((count,),) = view.cache.rows("SELECT count(*) FROM passages")
    print(f"{package}: {len(questions)} questions; {count:,} passages, embedded in {embedding / 1000:.0f} s")
    for method, found in hits.items():
        print(f"  recall@5, {method:<18}{found / len(questions):.3f}")


async def main(what: str = "speed", *packages: str) -> None:
    measure, defaults = {"speed": (speed, ["litellm"]), "recall": (recall, ["rich", "docker"])}[what]
    for package in packages or defaults:
        with tempfile.TemporaryDirectory() as folder:
            runner = CodeToolRunner(Path(folder))
            try:
                await measure(runner, package)
            finally:
                await runner.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
