"""Runs a task's own commands, its set-up and its checks, in a sandbox."""

import shlex
from dataclasses import dataclass

from agent_tui.core.startup import REGISTRIES
from agent_tui.core.tool_environment import Workbench
from agent_tui.util.text import clip, plain
from agent_tui_sandboxes.protocol import Command
from agent_tui_sandboxes.rules.policy import Policy
from agent_tui_sandboxes.shell.saved_output import output_text
from agent_tui_sandboxes.util import clock

from .errors import EvalError
from .task import Task

SETUP_SECONDS = 900
_KEPT_BYTES = 1_000_000  # of each end of a command's output
_PLAIN_OUTPUT = {"TERM": "dumb", "NO_COLOR": "1", "PYTHONDONTWRITEBYTECODE": "1"}


@dataclass(frozen=True)
class Ran:
    exit_code: int | None  # None if it ran out of time
    output: str


async def run_command(bench: Workbench, text: str, seconds: float) -> Ran:
    output = bytearray()

    def keep(data: bytes) -> None:
        output.extend(data)
        del output[_KEPT_BYTES:-_KEPT_BYTES]

    process = await bench.sandbox.spawn(Command(text, bench.workspace.root, variables=_PLAIN_OUTPUT), keep)
    try:
        exit_code = (await clock.wait_for(process.wait(), seconds)).code
    except TimeoutError:
        exit_code = None
        await process.kill()
    return Ran(exit_code, plain(output_text(bytes(output), bench.redactor.redact)))


async def make_ready(task: Task, bench: Workbench, policy: Policy) -> None:
    """Raises unless the sandbox starts and has what the task needs."""
    await bench.sandbox.start()
    if task.setup:
        await _set_up(task.setup, bench, policy)
    for program in task.requires:
        if (await run_command(bench, f"command -v {shlex.quote(program)}", SETUP_SECONDS)).exit_code != 0:
            raise EvalError(
                f"The task needs `{program}`, which the sandbox lacks. Install it, or give --image."
            )


async def _set_up(command: str, bench: Workbench, policy: Policy) -> None:
    policy.grant([REGISTRIES])
    try:
        ran = await run_command(bench, command, SETUP_SECONDS)
    finally:
        policy.revoke(REGISTRIES)
    if ran.exit_code != 0:
        ending = f"took over {SETUP_SECONDS} s" if ran.exit_code is None else f"exited with {ran.exit_code}"
        raise EvalError(f"The task's set-up {ending}:\n{clip(ran.output, 2000)}")
