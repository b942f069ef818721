"""The settings under which a task is attempted and graded."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_tui.config.loader import load_config
from agent_tui.config.settings import Settings
from agent_tui.errors import UsageError
from agent_tui.wiring.tool_environment import sandbox_profile

from .places import evals_folder
from .task import Task, Variant

# A fallback would let one model earn the score of another.
_DEFAULTS = {"mode": "auto", "max_steps": 100, "max_time": 1800, "fallback_models": []}
# Nobody is there to ask, and a trial must neither learn from the user's memory nor add to it.
_FIXED = {"on_ask": "deny", "recall": 0, "add_dir": [], "publish": []}
_DENIED = ["host(*)", "publish_port", "save_knowledge", "query_knowledge"]


def settings_under(flags: Mapping[str, Any]) -> Settings:
    """The user's own settings with these flags. No repository has a say."""
    settings = load_config(evals_folder("sources"), flags, batch=True).settings
    if settings.sandbox == "local" and flags.get("sandbox") != "local":
        raise UsageError(
            "Your settings choose `local`, where an eval would run any command unasked and could read the "
            "graded files. Give --sandbox docker or bwrap, or --sandbox local if you mean it."
        )
    return settings


def trial_flags(task: Task, variant: Variant, given: Mapping[str, Any]) -> dict[str, Any]:
    """A variant beats the command line, so that it can vary anything; and that beats the task."""
    own = task.settings.model_dump(exclude_none=True)
    flags = {**_DEFAULTS, **own, **given, **variant.settings, **_FIXED}
    for key, always in (("allow", []), ("deny", _DENIED)):
        flags[key] = [*given.get(key, ()), *variant.settings.get(key, ()), *always]
    if settings_under(flags).embedder != "local":
        flags["embedder"] = "lexical"  # a provider's embedder would spend past the eval's budget
    return flags


def concealing(task: Task, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags, with a sandbox that covers the task's answers should a toolchain or a mount hold them."""
    settings = settings_under(flags)
    profile = sandbox_profile(settings)
    hidden = [*profile.hide, *map(str, _telling_places(task))]
    covered = profile.model_dump() | {"hide": hidden}
    return {**flags, "sandbox_profiles": {settings.sandbox_profile: covered}}


def _telling_places(task: Task) -> list[Path]:
    places = list(task.answers)
    if task.path:
        places.append(task.path.parent)
        places += [folder / ".git" for folder in task.path.parents]
    if task.repository.url and os.path.isabs(task.repository.url):
        places += [Path(task.repository.url), Path(task.repository.url, ".git")]
    needed = [evals_folder(), *(Path(entry) for entry in os.get_exec_path())]
    return [it for it in places if it.exists() and not any(inner.is_relative_to(it) for inner in needed)]
