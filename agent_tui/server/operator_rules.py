"""The operator's settings for a repository, and how far a client may change them."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agent_tui.config import trust
from agent_tui.config.loader import RULE_KEYS, load_config
from agent_tui.config.settings import MODES, Settings
from agent_tui.errors import UsageError
from agent_tui_sandboxes.git.worktrees import BRANCH_PREFIX
from agent_tui_sessions.records import Mode

from .config import Repository, ServerConfig
from .errors import Refusal
from .schemas import RunSettings

_LIMITED = ("mode", "max_cost", "max_steps", "max_time")
_PINNED = {*_LIMITED, "model", "sandbox", "ask", "deny", "add_dir", "publish"}
# Excludes options and revision syntax, such as `--x`, `main~1` and `main@{1}`.
_PLAIN_REF = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*", re.ASCII)
_COMMIT_ID = re.compile(r"(^|-g)[0-9a-f]{4,}$", re.IGNORECASE)
# git also finds the operator's stash, FETCH_HEAD and other worktrees' heads by a plain name.
_NO_BRANCH = re.compile(r"(?i:^stash$|^refs/)|(^|[/_])HEAD$|AUTO_MERGE$|^(main-worktree|worktrees)/")


@dataclass(frozen=True)
class OperatorRules:
    """The settings of one repository's runs. A client may only tighten them."""

    repository: Repository
    models: list[str]
    approvable: list[str]
    flags: dict[str, Any]  # from server.toml and the command line
    settings: Settings  # the flags, applied over config.toml and the repository's config

    @classmethod
    def load(cls, config: ServerConfig, repository: Repository) -> "OperatorRules":
        """Reads the config files again, as a run that starts now would. Blocking."""
        flags = merge_settings(config.settings, repository.settings)
        root = Path(os.devnull if repository.is_remote else repository.source)
        loaded = load_config(root, flags, batch=True)
        if loaded.settings.sandbox == "local" and flags.get("sandbox") != "local":
            raise UsageError(
                f"{loaded.origins['sandbox'][0]} chooses the local sandbox, in which clients' commands would "
                "run on this machine. Give the service a sandbox of its own, as with --sandbox docker."
            )
        return cls(repository, config.models, config.approvable, flags, loaded.settings)

    @property
    def modes(self) -> list[Mode]:
        return list(MODES[: MODES.index(self.settings.mode) + 1])

    def check(self, requested: RunSettings) -> None:
        for key, value in requested.model_dump(exclude_none=True).items():
            if refusal := self._refusal(key, value):
                raise Refusal("forbidden", refusal)

    def check_base(self, base: str) -> None:
        patterns = self.repository.bases
        fits = _is_plain_branch(base) and any(fnmatchcase(base, pattern) for pattern in patterns)
        if not fits and base not in filter(_PLAIN_REF.fullmatch, patterns):
            fix = f"Name one that fits {', '.join(patterns)}" if patterns else "Leave out `base`"
            raise Refusal("forbidden", f"The operator does not allow runs to start from {base!r}. {fix}.")

    def flags_with(self, requested: RunSettings) -> dict[str, Any]:
        """The run's flags. A requested setting that the operator no longer allows is dropped."""
        given = requested.model_dump(exclude_none=True).items()
        allowed = {key: value for key, value in given if not self._refusal(key, value)}
        # Given explicitly, so that they override a resumed run's settings and a worker's own config.
        pinned = self.settings.model_dump(include=_PINNED, exclude_none=True)
        return merge_settings({"allow": [], **self.flags, **pinned}, allowed)

    def flags_on_resume(self, requested: RunSettings, mode: Mode | None) -> dict[str, Any]:
        """The flags for resuming a run whose last mode was `mode`.

        Refuses if the run's logged mode or model would get around the rules.
        """
        if self.settings.mode == "plan" and mode not in (None, "plan"):
            raise Refusal(
                "forbidden", "The operator now keeps this repository in plan mode. Start a new run."
            )
        if self.settings.model is None:
            self.check(RunSettings(model=requested.model))
        return self.flags_with(requested.model_copy(update={"mode": mode or requested.mode}))

    def _refusal(self, key: str, value: Any) -> str | None:
        if key == "model" and value not in self.models:
            fix = f"Choose one of {', '.join(self.models)}" if self.models else "Leave out `model`"
            return f"The operator does not offer the model {value!r}. {fix}."
        if key in _LIMITED and not trust.tightens(key, value, self.settings):
            return f"`{key}` cannot be looser than the operator's, which is {getattr(self.settings, key)}."
        return None


def _is_plain_branch(name: str) -> bool:
    """Whether the name is an ordinary branch.

    A commit's id or a run's branch is not, as it could start one user's run from the work of another.
    """
    may_be_of_a_run = BRANCH_PREFIX in name.lower() or _COMMIT_ID.search(name)
    is_plain = _PLAIN_REF.fullmatch(name) and ".." not in name
    return bool(is_plain) and not may_be_of_a_run and not _NO_BRANCH.search(name)


def merge_settings(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Merges as config files do: rules and hooks are appended, and tables are merged."""
    settings = dict(lower)
    for key, value in upper.items():
        if key in (*RULE_KEYS, "hooks"):
            settings[key] = [*lower.get(key, ()), *value]
        else:
            settings[key] = lower.get(key, {}) | value if isinstance(value, dict) else value
    return settings
