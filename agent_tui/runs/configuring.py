"""The settings that a run works under."""

from dataclasses import replace
from pathlib import Path

from agent_tui.config import paths
from agent_tui.config.loader import Config, load_config
from agent_tui.config.settings import Settings
from agent_tui.errors import UsageError
from agent_tui.wiring.tool_environment import sandbox_profile
from agent_tui_sessions.events import Configured

from .records import RunSpec, spending_profile


def config_of(spec: RunSpec, root: Path, resumed: Configured | None = None) -> Config:
    """The spec's settings are flags, over the host's own config and that of the repository in `root`."""
    flags = {key: value for key, value in spec.settings.items() if value is not None}
    if resumed:
        if flags.get("mode") == "plan":
            del flags["mode"]  # an approved plan has ended it, or the log still says so
        resumed = resumed.model_copy(update={"sandbox": ""})  # this machine may have another
    loaded = load_config(root, flags, not spec.attended, resumed)
    if loaded.settings.on_ask == "deny" and spec.attended:
        loaded = load_config(root, flags, True, resumed)
    if loaded.settings.sandbox == "local" and flags.get("sandbox") != "local":
        raise UsageError(
            f"{loaded.origins['sandbox'][-1]} chooses the local sandbox, which an unattended run uses only "
            "when it is asked to. Give the run --sandbox docker, bwrap or local."
        )
    if spec.owner:
        loaded.settings.profile = spending_profile(spec.owner)
        _hide_other_runs(loaded.settings)
    return replace(loaded, gives_hints=False)


def _hide_other_runs(settings: Settings) -> None:
    """A sandbox follows a link named `.venv`, and a run can point one at another owner's worktree."""
    profile = sandbox_profile(settings)
    hiding = profile.model_copy(update={"hide": [*profile.hide, str(paths.worktrees_folder())]})
    settings.sandbox_profiles = settings.sandbox_profiles | {settings.sandbox_profile: hiding}
