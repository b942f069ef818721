"""`Testbed`, which runs scripts through the whole agent."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agent_tui.errors import UsageError
from agent_tui.models.client import ModelProcess

from .faults import Faults
from .provider import Provider, ScriptLine, check_wire
from .trial import Trial

if TYPE_CHECKING:
    from .runner import RunFolders

PROMPT = "Do the task."
SUMMARY = "The work is under way."


class Testbed:
    """Runs scripts on scratch copies of a project, which `close` removes.

    Its runs share one model process, which takes some seconds to load.
    """

    __test__ = False  # pytest would take it for a class of tests

    def __init__(self) -> None:
        with Provider() as provider:
            # No later run could reuse a process with this environment, so do not keep it warm.
            self._model = ModelProcess.spawn(
                os.environ | provider.environment() | {"AGENT_TUI_KEEP_WARM": "0"}
            )
        self._scratch = Path(tempfile.mkdtemp(prefix="agent-tui-testbed-")).resolve()
        # With a factory, the thread's current loop is left alone, which async tests may be using.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._scratch.exists():
            with self._runner:
                self._runner.run(self._model.close())
            shutil.rmtree(self._scratch, ignore_errors=True)

    def run(
        self,
        script: Iterable[ScriptLine],
        prompt: str = PROMPT,
        *,
        folder: str | os.PathLike[str] | None = None,
        files: Mapping[str, str | bytes] | None = None,
        faults: Faults | None = None,
        wire: str = "openai",
        trust: bool = False,
        **settings: Any,
    ) -> Trial:
        """Runs a script on a copy of `folder`, with `files` added.

        `settings` are config keys, with the priority of command-line flags.
        """
        from .runner import ScriptRun

        check_wire(wire)
        flags = {key: value for key, value in settings.items() if value is not None}
        folders = self._prepare(folder, files or {}, trust)
        with Provider(script, faults=faults) as provider:
            provider.summary = SUMMARY
            return self._runner.run(ScriptRun(folders, provider, wire, self._model, flags).execute(prompt))

    def discard(self, trial: Trial) -> None:
        """Removes a run's files now, instead of at `close`."""
        if trial.folder.parent.parent == self._scratch:
            shutil.rmtree(trial.folder.parent, ignore_errors=True)

    def _prepare(
        self, folder: str | os.PathLike[str] | None, files: Mapping[str, str | bytes], trusted: bool
    ) -> "RunFolders":
        from agent_tui.config import trust
        from agent_tui.config.loader import load_config

        from .runner import RunFolders, copy_kept_tools, make_workspace

        origin = None if folder is None else Path(folder).expanduser().resolve()
        if origin and not origin.is_dir():
            raise UsageError(f"{origin} is not a folder. Name the project that the script should work on.")
        own = Path(tempfile.mkdtemp(dir=self._scratch))
        folders = RunFolders(origin or own / "project", own / "project", own / "state")
        make_workspace(folders.workspace, origin, files)
        folders.state.mkdir(mode=0o700)
        if origin:
            copy_kept_tools(origin, folders.state)
        if trusted:
            trust.grant(folders.config_root, load_config(folders.config_root, {}).fingerprint)
        return folders
