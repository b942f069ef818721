"""The settings under which a task runs, and its set-up and check commands in a sandbox."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_tui.config.loader import load_config
from agent_tui.config.settings import Settings
from agent_tui.core.engine import Engine
from agent_tui.core.startup import REGISTRIES
from agent_tui.core.tool_environment import ToolEnvironment
from agent_tui.errors import UsageError
from agent_tui.util.text import clip, plain
from agent_tui.wiring.tool_environment import sandbox_profile
from agent_tui_sandboxes.protocol import Command
from agent_tui_sandboxes.rules.policy import Policy
from agent_tui_sandboxes.shell.saved_output import output_text
from agent_tui_sandboxes.util import clock

from .errors import EvalError
from .storage import evals_folder
from .task import Task, Variant

SETUP_SECONDS = 900
_KEPT_BYTES = 1_000_000  # of each end of a command's output
_PLAIN_OUTPUT = {"TERM": "dumb", "NO_COLOR": "1", "PYTHONDONTWRITEBYTECODE": "1"}
# A fallback would let one model earn the score of another.
_DEFAULTS = {"mode": "auto", "max_steps": 100, "max_time": 1800, "fallback_models": []}
# Nobody is there to ask, and a trial must neither learn from the user's memory nor add to it.
_FIXED = {"on_ask": "deny", "recall": 0, "add_dir": [], "publish": []}
_DENIED = ["host(*)", "publish_port", "save_knowledge", "query_knowledge"]


@dataclass(frozen=True)
class CommandResult:
    """The outcome of a set-up or check command."""

    exit_code: int | None  # None if it ran out of time
    output: str


async def run_command(runner: Engine | ToolEnvironment, text: str, seconds: float) -> CommandResult:
    output = bytearray()

    def keep(data: bytes) -> None:
        output.extend(data)
        del output[_KEPT_BYTES:-_KEPT_BYTES]

    process = await runner.sandbox.spawn(Command(text, runner.workspace.root, variables=_PLAIN_OUTPUT), keep)
    try:
        exit_code = (await clock.wait_for(process.wait(), seconds)).code
    except TimeoutError:
        exit_code = None
        await process.kill()
    return CommandResult(exit_code, plain(output_text(bytes(output), runner.redactor.redact)))


async def make_ready(task: Task, runner: Engine | ToolEnvironment, policy: Policy) -> None:
    """Raises unless the sandbox starts and has what the task needs."""
    await runner.sandbox.start()
    if task.setup:
        await _set_up(task.setup, runner, policy)
    for program in task.requires:
        if (await run_command(runner, f"command -v {shlex.quote(program)}", SETUP_SECONDS)).exit_code != 0:
            raise EvalError(
                f"The task needs `{program}`, which the sandbox lacks. Install it, or give --image."
            )


async def _set_up(command: str, runner: Engine | ToolEnvironment, policy: Policy) -> None:
    policy.grant([REGISTRIES])
    try:
        ran = await run_command(runner, command, SETUP_SECONDS)
    finally:
        policy.revoke(REGISTRIES)
    if ran.exit_code != 0:
        ending = f"took over {SETUP_SECONDS} s" if ran.exit_code is None else f"exited with {ran.exit_code}"
        raise EvalError(f"The task's set-up {ending}:\n{clip(ran.output, 2000)}")


def settings_under(flags: Mapping[str, Any]) -> Settings:
    """The user's settings with these flags applied. No repository's config is read."""
    settings = load_config(evals_folder("sources"), flags, batch=True).settings
    if settings.sandbox == "local" and flags.get("sandbox") != "local":
        raise UsageError(
            "Your settings choose `local`, where an eval would run any command unasked and could read the "
            "graded files. Give --sandbox docker or bwrap, or --sandbox local if you mean it."
        )
    return settings


def trial_flags(task: Task, variant: Variant, given: Mapping[str, Any]) -> dict[str, Any]:
    """The flags of a trial. The variant overrides the command line, which overrides the task."""
    own = task.settings.model_dump(exclude_none=True)
    flags = {**_DEFAULTS, **own, **given, **variant.settings, **_FIXED}
    for key, always in (("allow", []), ("deny", _DENIED)):
        flags[key] = [*given.get(key, ()), *variant.settings.get(key, ()), *always]
    if settings_under(flags).embedder != "local":
        flags["embedder"] = "lexical"  # a provider's embedder would spend past the eval's budget
    return flags


def with_answers_hidden(task: Task, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags, with the task's answers hidden from the sandbox in case a mount contains them."""
    settings = settings_under(flags)
    profile = sandbox_profile(settings)
    hidden = [*profile.hide, *map(str, _answer_paths(task))]
    covered = profile.model_dump() | {"hide": hidden}
    return {**flags, "sandbox_profiles": {settings.sandbox_profile: covered}}


def _answer_paths(task: Task) -> list[Path]:
    places = list(task.answers)
    if task.path:
        places.append(task.path.parent)
        places += [folder / ".git" for folder in task.path.parents]
    if task.repository.url and os.path.isabs(task.repository.url):
        places += [Path(task.repository.url), Path(task.repository.url, ".git")]
    needed = [evals_folder(), *(Path(entry) for entry in os.get_exec_path())]
    return [it for it in places if it.exists() and not any(inner.is_relative_to(it) for inner in needed)]
