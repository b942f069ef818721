"""One run of an agent: a small git repository, a home folder of its own, and a script."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import agents
from .agents import Agent, Wire
from .footprint import Footprint, cpu_seconds
from .provider import Provider, Script

FILES = 50
RUN_SECONDS = 3600


@dataclass(frozen=True)
class Outcome:
    launch: float  # seconds until the first request had arrived
    steps: list[float]
    launch_cpu: float
    steps_cpu: float  # of all but the first
    footprint: Footprint | None


class Arena:
    def __init__(self, folder: Path, wire: Wire) -> None:
        self._provider = Provider()
        self._repository = folder / "repository"
        self._environment = agents.environment(folder / "home", wire)
        url = self._provider.url
        self.ours = agents.ours(wire, url)
        self.warm = agents.ours(wire, url, is_warm=True)
        self.mini = agents.mini(wire, url)
        self.pi = agents.pi(wire, url, folder / "home")
        self._make_repository()

    def _make_repository(self) -> None:
        self._repository.mkdir()
        for number in range(FILES):
            (self._repository / f"module_{number}.py").write_text(f"def function_{number}():\n    pass\n")
        identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Start"]):
            self.time_command(["git", *words])

    def time_command(self, command: Sequence[str]) -> float:
        began = time.perf_counter()
        subprocess.run(command, cwd=self._repository, env=self._environment, capture_output=True, check=True)
        return time.perf_counter() - began

    def run(self, agent: Agent, commands: Sequence[str], watch_memory: bool = False) -> Outcome:
        script = self._provider.script = Script(agent.tool, commands, agent.last_command)
        cpu: list[float] = []
        with tempfile.TemporaryFile() as output:
            began = time.perf_counter()
            process = subprocess.Popen(
                agent.command,
                cwd=self._repository,
                env=self._environment | agent.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            footprint = Footprint(process.pid, self._repository) if watch_memory else None
            script.at_request = partial(self._measure, process.pid, len(commands), cpu, footprint)
            try:
                process.wait(RUN_SECONDS)
            finally:
                process.kill()
            if process.returncode or script.unproven or len(script.asked) != len(commands) + 1:
                output.seek(0)
                said = output.read()[-2000:].decode(errors="replace")
                sys.exit(
                    f"{agent.name} ended with {process.returncode} after {len(script.asked)} requests. Steps "
                    f"without their output: {script.unproven}\n{said}"
                )
        return Outcome(script.asked[0] - began, script.steps, cpu[0], cpu[-1] - cpu[1], footprint)

    def _measure(self, pid: int, last: int, cpu: list[float], footprint: Footprint | None, done: int) -> None:
        if done in (0, 1, last):
            cpu.append(cpu_seconds(pid, self._repository))
        if footprint and done == last:
            footprint.end()
