"""The parts of the benchmark, and their report."""

import argparse
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from . import __doc__ as description
from . import agents, isolation
from .agents import Agent
from .arena import Arena, Outcome

Figures = dict[str, list[float]]

MINI_MOST_MB = 200  # it holds about five times a command's output in memory
LINE = "0123456789" * 7 + "012345678"


def interleaved(
    field: Sequence[Agent], rounds: int, run: Callable[[Agent], Outcome]
) -> dict[str, list[Outcome]]:
    """Each round starts with the next agent, so none always follows the same one."""
    outcomes: dict[str, list[Outcome]] = {agent.name: [] for agent in field}
    for number in range(rounds):
        first = number % len(field)
        for agent in (*field[first:], *field[:first]):
            outcomes[agent.name].append(run(agent))
    return outcomes


def show(title: str, figures: Figures, unit: str = "ms") -> None:
    scale = 1000 if unit == "ms" else 1
    print(f"\n{title}: median (least to most of the rounds)")
    for name, values in figures.items():
        middle, least, most = (scale * pick(values) for pick in (median, min, max))
        print(f"  {name:<22}{middle:>9,.1f} {unit}  ({least:,.1f} to {most:,.1f})", flush=True)


def compare(figures: Figures, first: str, second: str, target: float | None = None) -> None:
    """Ratios are taken within each round, since the machine's load changes between them."""
    if first in figures and second in figures:
        ratios = [one / other for one, other in zip(figures[first], figures[second], strict=True)]
        verdict = f", target {target}: {'met' if median(ratios) <= target else 'MISSED'}" if target else ""
        print(
            f"  {first} / {second} = {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}){verdict}"
        )


def launch(arena: Arena, field: list[Agent], options: argparse.Namespace) -> None:
    if arena.ours in field:
        field = [*field, arena.warm]
        arena.run(arena.warm, [""])
    outcomes = interleaved(field, options.rounds, lambda agent: arena.run(agent, [""]))
    figures = {name: [run.launch for run in runs] for name, runs in outcomes.items()}
    show("Launch to first request", figures)
    compare(figures, "ours", "mini", 0.9)
    compare(figures, "ours, warm", "pi", 0.7)
    cpu = {name: [run.launch_cpu for run in runs] for name, runs in outcomes.items()}
    show("The same in processor time, of the processes that it starts", cpu)


def step(arena: Arena, field: list[Agent], options: argparse.Namespace) -> None:
    outcomes = interleaved(field, options.rounds, lambda agent: arena.run(agent, [""] * options.steps))
    figures = {name: [median(run.steps) for run in runs] for name, runs in outcomes.items()}
    show(f"One echo step, in runs of {options.steps}", figures)
    compare(figures, "ours", "mini")
    compare(figures, "ours", "pi")
    cpu = {name: [run.steps_cpu / (options.steps - 1) for run in runs] for name, runs in outcomes.items()}
    show("The same in processor time, of all its processes", cpu)
    compare(cpu, "ours", "mini")


def memory(arena: Arena, field: list[Agent], options: argparse.Namespace) -> None:
    for size in options.megabytes:
        able = [agent for agent in field if agent is not arena.mini or size <= MINI_MOST_MB]
        commands = [f"yes {LINE} | head -c {size * 10**6}; ", ""]
        figures: Figures = {}
        for agent in able:
            for _ in range(options.memory_rounds):
                footprint = arena.run(agent, commands, watch_memory=True).footprint
                assert footprint
                figures.setdefault(f"{agent.name}, main process", []).append(footprint.main_mb)
                figures.setdefault(f"{agent.name}, whole tree", []).append(footprint.tree_mb)
        show(f"Peak memory when a command prints {size:,} MB", figures, "MB")


def commands(arena: Arena, field: list[Agent], options: argparse.Namespace) -> None:
    lines = {f"{agent.name} --help": [agent.command[0], "--help"] for agent in field}
    lines |= {
        f"ours {words}": [agents.OUR_PROGRAM, *words.split()] for words in ("--version", "sessions list")
    }
    figures: Figures = {name: [] for name in lines}
    for _ in range(options.rounds):
        for name, line in lines.items():
            figures[name].append(arena.time_command(line))
    show("Short commands", figures)


PARTS = {part.__name__: part for part in (launch, step, memory, commands)}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--agents", nargs="+", choices=["ours", "mini", "pi"], default=["ours", "mini", "pi"])
    parser.add_argument("--wire", choices=agents.WIRES, default="openai")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--memory-rounds", type=int, default=1)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[0, 200, 2000])
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(unknown)}")
    return options


def main() -> None:
    options = parse()
    if not isolation.is_inside():
        agents.install()
        isolation.restart_inside()
    isolation.open_loopback()
    print(f"mini-swe-agent {agents.MINI_VERSION}, pi {agents.PI_VERSION}, the {options.wire} format")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        arena = Arena(Path(folder).resolve(), agents.WIRES[options.wire])
        field = [agent for agent in (arena.ours, arena.mini, arena.pi) if agent.name in options.agents]
        try:
            for agent in field:
                arena.run(agent, [""])  # what happens only on first use is not timed
            for name in options.parts or PARTS:
                PARTS[name](arena, field, options)
        finally:
            arena.time_command([agents.OUR_PROGRAM, "stop"])  # ends the warm process of this home folder


main()
