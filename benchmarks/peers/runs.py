"""One run of an agent, and the steps that it can be given."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from .agents import Agent
from .footprint import Footprint
from .provider import Provider, Script, Step
from .trees import LONG_FILE

RUN_SECONDS = 600
MARK = 7_000_000
# Each is a function of litellm.
SEARCHED = ("get_llm_provider", "token_counter", "completion_cost", "stream_chunk_builder", "get_secret_str")


@dataclass(frozen=True)
class Outcome:
    """The times of one run, in seconds."""

    results: list[float]  # from the launch until the provider had each step's result
    steps: dict[str, list[float]]  # the later steps, by kind
    footprint: Footprint | None


def commands(agent: Agent, count: int, before: str = "", start: int = 0) -> Iterator[Step]:
    """The shell has to do the sum, so the mark is in a request only if the command really ran."""
    for number in range(start, start + count):
        call = agent.shell(f"{before}echo ran-$(({MARK} + {number}))")
        yield Step("command", call, _holds(f"ran-{MARK + number}"))


def opening(agent: Agent) -> list[Step]:
    """A command that only reads, and one that writes. The second needs agent-tui's first checkpoint."""
    writing = agent.shell(f"echo wrote-$(({MARK} + 1)) > mark && cat mark && rm mark")
    return [*commands(agent, 1), Step("write", writing, _holds(f"wrote-{MARK + 1}"))]


def searches(agent: Agent) -> Iterator[Step]:
    for name in SEARCHED:
        yield Step("search", agent.search(rf"def\s+{name}\("), _holds(f"def {name}("))


def edits(agent: Agent, folder: Path, count: int) -> Iterator[Step]:
    """Changes a line in the middle of a long file, and at last changes it back."""
    file = folder / LONG_FILE
    text = file.read_text()
    lines = text.splitlines()
    line = next(it for it in lines[len(lines) // 2 :] if it.endswith(")") and text.count(it.strip()) == 1)
    versions = [line, *(f"{line}  # edit {number}" for number in range(1, count)), line]
    for old, new in pairwise(versions):
        expected = text.replace(line, new)
        yield Step("edit", agent.edit(LONG_FILE, old, new), lambda _, it=expected: file.read_text() == it)


def _holds(text: str) -> Callable[[bytes], bool]:
    return lambda request: text.encode() in request


def run(
    provider: Provider, agent: Agent, folder: Path, steps: Sequence[Step], watch_memory: bool = False
) -> Outcome:
    """Exits, with the agent's output, unless every step had its effect."""
    script = provider.script = Script(steps)
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            agent.command,
            cwd=folder,
            env=agent.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        footprint = Footprint(process.pid, folder) if watch_memory else None
        if footprint:
            script.at_end = footprint.end
        try:
            process.wait(RUN_SECONDS)
        finally:
            process.kill()
        if process.returncode or script.failed or len(script.asked) != len(steps) + 1:
            output.seek(0)
            said = output.read()[-2000:].decode(errors="replace")
            sys.exit(
                f"{agent.name} ended with {process.returncode} after {len(script.asked)} requests.\n{said}\n"
                + "\n".join(script.failed)
            )
    times: dict[str, list[float]] = {}
    for step, seconds in zip(steps[1:], script.seconds[1:], strict=True):
        times.setdefault(step.kind, []).append(seconds)
    return Outcome([asked - began for asked in script.asked[1:]], times, footprint)


def time_command(agent: Agent, folder: Path, *words: str) -> float:
    began = time.perf_counter()
    subprocess.run(
        [agent.program(), *words], cwd=folder, env=agent.environment, capture_output=True, check=True
    )
    return time.perf_counter() - began
