"""Times a batch run's first steps with the code index and without it. Needs Docker.

python -m benchmarks.code_index_launch [ROUNDS] [COPIES]      (3 rounds, on one copy of litellm)
"""

import resource
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from .peers import runs, trees
from .peers.agents import WIRES, AgentTui
from .peers.provider import Provider, Step

SAVED_MAP = ".local/share/agent-tui/projects/*/code-index/map.json"
LAUNCHER = """
from agent_tui.__main__ import main
from agent_tui.wiring import extensions as it
it.FOR_EVERY_AGENT = tuple(kind for kind in it.FOR_EVERY_AGENT if {is_on} or kind is not it.CodeExtension)
main()
"""


def agent_for(folder: Path, provider: Provider, is_on: bool) -> AgentTui:
    folder.mkdir()
    agent = AgentTui(folder, WIRES["openai"], provider.url)
    agent.command[:1] = [sys.executable, "-P", "-c", LAUNCHER.format(is_on=is_on)]
    return agent


def first_steps(provider: Provider, agent: AgentTui, clone: Path) -> dict[str, float]:
    steps = [*runs.commands(agent, 10), *runs.searches(agent), *runs.edits(agent, clone, 4)]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    outcome = runs.run(provider, agent, clone, steps)
    return {
        "first result": outcome.results[0],
        **{kind: median(times) for kind, times in outcome.steps.items()},
        "exit": time.perf_counter() - provider.script.asked[-1],
        "processor time": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before,
    }


def idle_until_mapped(provider: Provider, agent: AgentTui, clone: Path) -> float:
    """The provider holds back its reply until a map has been saved, which is then there for the next run."""

    def wait(request: bytes) -> bool:
        for _ in range(3000):
            if any(agent.home.glob(SAVED_MAP)):
                return True
            time.sleep(0.1)
        return False

    runs.run(provider, agent, clone, [Step("idle", agent.shell("true"), wait)])
    return provider.script.answered[1] - provider.script.asked[1]


def main(folder: Path, rounds: int = 3, copies: int = 1) -> None:
    provider = Provider()
    agents = {name: agent_for(folder / name, provider, name == "on") for name in ("on", "off")}
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def measure(state: str, clone: Path, number: int) -> None:
        for name in sorted(agents, reverse=bool(number % 2)):
            for row, seconds in first_steps(provider, agents[name], clone).items():
                figures[f"{state}: {row}"][name].append(seconds)

    try:
        for number in range(rounds + 1):
            clone = folder / f"clone-{number}"
            trees.clone(trees.repository(copies), clone)
            measure("new clone", clone, number)
            if number == 0:
                figures.clear()  # it started the model processes
            if number < rounds:
                shutil.rmtree(clone)
        print(f"Idle time until the map is saved: {idle_until_mapped(provider, agents['on'], clone):.1f} s")
        for number in range(rounds):
            measure("saved map", clone, number)
    finally:
        for agent in agents.values():
            runs.time_command(agent, folder, "stop")
    print(f"{'Medians, in ms':<28}{'index on':>10}{'off':>10}")
    for row, times in figures.items():
        print(f"{row:<28}" + "".join(f"{1000 * median(times[name]):>10,.0f}" for name in agents))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(int, sys.argv[1:]))
