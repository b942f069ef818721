"""The parts of the benchmark, and their tables."""

import argparse
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import __doc__ as description
from . import agents, floor, isolation, runs, trees
from .agents import Agent, AgentTui
from .provider import Provider

Figures = dict[str, dict[str, list[float]]]  # by row, then by agent, one for each round

OURS = AgentTui.name
CLONE = "the clone"
FLOOR = "The floor"
COMMANDS = 20
EDITS = 6
LINE = "0123456789" * 7 + "012345678"


@dataclass(frozen=True)
class Row:
    """A row of the main table. Its aim is at most `ratio` times `base`, or else at most `limit`, if any."""

    title: str
    base: str = ""
    ratio: float = 1
    limit: float = 0
    unit: str = "ms"


ROWS = {
    "first": Row("Launch to the first command's result, in a clone never seen before", "pi", 1.5),
    "next": Row("The same, on the next launch", "pi"),
    "first-write": Row("Launch to the result of a second command that writes, in the new clone"),
    "next-write": Row("The same, on the next launch"),
    "command": Row("A command", "Codex", 0.5),
    "search": Row("A search", "Codex"),
    "first-search": Row("The first search of a session"),
    "edit": Row("An edit of a file of about 4,000 lines", limit=30),
    "store": Row("New bytes in its home folder, after both launches", CLONE, 0.05, unit="MB"),
}
OTHER_PARTS = ("cold", "memory", "short")


class Benchmark:
    """Runs the agents in turn, in clones that they share."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self._folder = folder
        self._options = options
        self._provider = Provider()
        self._wire = wire = agents.WIRES[options.wire]
        self._agents = [agents.AGENTS[name](folder, wire, self._provider.url) for name in options.agents]
        self._clones = 0

    def run(self) -> None:
        parts = self._options.parts or list(ROWS)
        with self._clone(1) as clone:
            try:
                for agent in self._agents:  # what happens only once on a machine is not timed
                    self._launch(agent, clone)
                for copies in self._options.sizes if set(parts) & set(ROWS) else ():
                    self._main_table(copies, [name for name in ROWS if name in parts])
                for name in (name for name in OTHER_PARTS if name in parts):
                    getattr(self, f"_{name}")(clone)
            finally:
                for agent in self._agents:
                    if agent.name == OURS:
                        runs.time_command(agent, clone, "stop")  # ends the warm process of this home folder

    @contextmanager
    def _clone(self, copies: int) -> Iterator[Path]:
        self._clones += 1
        clone = self._folder / f"clone-{self._clones}"
        trees.clone(trees.repository(copies), clone)
        yield clone
        shutil.rmtree(clone)

    def _in_turn(self, number: int) -> list[Agent]:
        """Each round starts with the next agent, so none always follows the same one."""
        first = number % len(self._agents)
        return [*self._agents[first:], *self._agents[:first]]

    def _launch(self, agent: Agent, clone: Path) -> float:
        return 1000 * runs.run(self._provider, agent, clone, [*runs.commands(agent, 1)]).results[0]

    def _main_table(self, copies: int, rows: Sequence[str]) -> None:
        figures: Figures = defaultdict(lambda: defaultdict(list))
        rounds = self._options.rounds or (5 if copies == 1 else 3)
        floors: Figures = defaultdict(lambda: defaultdict(list))
        for number in range(rounds):
            with self._clone(copies) as clone:
                known = trees.disk_use(clone)
                figures["store"][CLONE].append(sum(known.values()) / 1e6)
                for agent in self._in_turn(number):
                    for row, figure in self._both_launches(agent, clone, rows, known).items():
                        figures[row][agent.name].append(figure)
                if any(agent.name == OURS for agent in self._agents):
                    for title, figure in floor.measure(clone, self._wire, self._provider).items():
                        floors[title][FLOOR].append(figure)
        size = median(figures["store"][CLONE])
        print(f"\nlitellm x{copies} ({size:,.0f} MB with .git), medians of {rounds} rounds:\n")
        names = [agent.name for agent in self._agents]
        print_table(
            ["", *names, "Ratio (range)", "Aim"],
            [
                [
                    ROWS[row].title,
                    *cells(figures[row], names, ROWS[row].unit),
                    *verdict(ROWS[row], figures[row]),
                ]
                for row in rows
            ],
        )
        if floors:
            print()
            print_table([FLOOR, ""], [[title, *cells(row, [FLOOR], "ms")] for title, row in floors.items()])

    def _both_launches(
        self, agent: Agent, clone: Path, rows: Sequence[str], known: dict[int, int]
    ) -> dict[str, float]:
        before = known | trees.disk_use(agent.home)
        first = runs.run(self._provider, agent, clone, runs.opening(agent))
        steps = [
            *runs.opening(agent),
            *runs.commands(agent, COMMANDS * ("command" in rows), start=1),
            *(runs.searches(agent) if {"search", "first-search"} & set(rows) else ()),
            *(runs.edits(agent, clone, EDITS) if "edit" in rows else ()),
        ]
        outcome = runs.run(self._provider, agent, clone, steps)
        figures = {kind: 1000 * median(times) for kind, times in outcome.steps.items()}
        if times := outcome.steps.get("search"):
            figures["first-search"] = 1000 * times[0]
        for name, results in (("first", first.results), ("next", outcome.results)):
            figures |= {name: 1000 * results[0], f"{name}-write": 1000 * results[1]}
        after = trees.disk_use(agent.home)
        figures["store"] = sum(max(size - before.get(inode, 0), 0) for inode, size in after.items()) / 1e6
        return figures

    def _cold(self, clone: Path) -> None:
        figures: dict[str, list[float]] = defaultdict(list)
        with self._without_warm_process():
            for number in range(self._options.rounds or 5):
                for agent in self._in_turn(number):
                    figures[agent.name].append(self._launch(agent, clone))
        self._print({"Launch to the first command's result, with no warm model process": figures}, "ms")

    def _memory(self, clone: Path) -> None:
        figures: Figures = defaultdict(dict)
        with self._without_warm_process():  # so that the model process is counted
            for size in self._options.megabytes:
                for agent in self._agents:
                    steps = [*runs.commands(agent, 1, f"yes {LINE} | head -c {size * 10**6}; ")]
                    footprint = runs.run(self._provider, agent, clone, steps, watch_memory=True).footprint
                    assert footprint
                    title = f"Peak memory when a command prints {size:,} MB"
                    figures[f"{title}: main process"][agent.name] = [footprint.main_mb]
                    figures[f"{title}: all processes"][agent.name] = [footprint.tree_mb]
        self._print(figures, "MB")

    def _short(self, clone: Path) -> None:
        figures: Figures = defaultdict(lambda: defaultdict(list))
        for number in range(self._options.rounds or 7):
            for agent in self._in_turn(number):
                for line in ("--version", "--help", *(["sessions list"] if agent.name == OURS else [])):
                    figures[f"`{line}`"][agent.name].append(
                        1000 * runs.time_command(agent, clone, *line.split())
                    )
        self._print(figures, "ms")

    @contextmanager
    def _without_warm_process(self) -> Iterator[None]:
        for agent in self._agents:
            agent.environment["AGENT_TUI_KEEP_WARM"] = "0"
        yield
        for agent in self._agents:
            del agent.environment["AGENT_TUI_KEEP_WARM"]

    def _print(self, figures: Figures, unit: str) -> None:
        names = [agent.name for agent in self._agents]
        print()
        print_table(["", *names], [[title, *cells(row, names, unit)] for title, row in figures.items()])


def cells(figures: dict[str, list[float]], names: Sequence[str], unit: str) -> list[str]:
    middles = [median(figures[name]) if name in figures else None for name in names]
    return ["" if it is None else f"{it:,.{1 if it < 10 else 0}f} {unit}" for it in middles]


def verdict(row: Row, figures: dict[str, list[float]]) -> tuple[str, str]:
    """The ratio and the aim. Ratios are taken within each round, since the load changes between them."""
    if not (row.base or row.limit):
        return "", ""
    base = f"{row.base}'s" if row.base else f"{row.limit:g} {row.unit}"
    aim = base if row.ratio == 1 else f"{row.ratio:g} of {base}"
    if OURS not in figures or (row.base and row.base not in figures):
        return "", aim
    bases = figures[row.base] if row.base else [row.limit] * len(figures[OURS])
    ratios = [ours / other for ours, other in zip(figures[OURS], bases, strict=True)]
    outcome = "met" if median(ratios) <= row.ratio else "**missed**"
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})", f"{aim}: {outcome}"


def print_table(head: list[str], rows: list[list[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"rows ({', '.join(ROWS)}), or {', '.join(OTHER_PARTS)}")
    parser.add_argument("--agents", nargs="+", choices=agents.AGENTS, default=list(agents.AGENTS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10], help="copies of litellm in the tree")
    parser.add_argument("--rounds", type=int, help="by default 5, or 3 in a larger tree")
    parser.add_argument("--wire", choices=agents.WIRES, default="openai")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[0, 200, 2000], help="for `memory`")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*ROWS, *OTHER_PARTS}:
        parser.error(f"no part is named {', '.join(unknown)}")
    return options


def main() -> None:
    options = parse()
    if not isolation.is_inside():
        agents.install()
        isolation.restart_inside()
    isolation.open_loopback()
    peers = ", ".join(f"{name} {version}" for name, (_, version) in agents.PACKAGES.items())
    print(
        f"{peers}; the {options.wire} format; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}",
        flush=True,
    )
    # In the cache, so that all is on one disk. Codex also wants its home outside /tmp.
    with tempfile.TemporaryDirectory(dir=agents.CACHE, prefix="") as folder:
        Benchmark(Path(folder).resolve(), options).run()


if __name__ == "__main__":
    main()
