"""Opens sessions in a workspace. Keep it light to import: the interface paints before any engine exists."""

import asyncio
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_tui.config import paths, sources, trust
from agent_tui.config.loader import Config, load_config
from agent_tui.config.settings import LIVE_SETTINGS, Settings
from agent_tui.errors import UsageError
from agent_tui_sandboxes.workspace import Workspace

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine
    from agent_tui.models.protocol import Model
    from agent_tui_sandboxes.git.state import GitState
    from agent_tui_sandboxes.git.worktrees import Worktree
    from agent_tui_sessions.journal import Journal
    from agent_tui_sessions.store import Store


class Launcher:
    """The one way to open a session. A subclass may override `config_for` or `journal_for`."""

    def __init__(
        self, config: Config, workspace: Workspace, model: "Model", sandbox_optional: bool = False
    ) -> None:
        """With `sandbox_optional`, a machine without a sandbox is no error: every command asks instead."""
        self.sandbox_optional = sandbox_optional
        self.config = config
        self.workspace = workspace
        self.model = model
        self.notices: list[str] = []  # for the first session that is opened
        self._cleanup = AsyncExitStack()
        self._git_state: asyncio.Task[GitState | None] | None = None

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def untrusted(self) -> list[str]:
        """The repository's settings that are left out until the user trusts them."""
        return list(self.config.untrusted)

    @cached_property
    def store(self) -> "Store":
        from .stores import chosen_store

        store = chosen_store()
        self._cleanup.callback(store.close)
        return store

    @cached_property
    def project(self) -> str:
        return self.store.project_at(self.workspace.root, self.workspace.identity)

    @cached_property
    def folder(self) -> Path:
        """Where the project's own state, such as grants and memory, is kept."""
        return paths.project_folder(self.project)

    def inside(self, worktree: "Worktree", notices: Sequence[str] = ()) -> "Launcher":
        """A launcher for a worktree of this workspace. The config stays this one's, even if uncommitted."""
        start = worktree.root / self.workspace.start.relative_to(self.workspace.root)
        is_there = start.is_dir() and start.resolve() == start
        workspace = Workspace(worktree.root, start if is_there else worktree.root)
        launcher = Launcher(self.config, workspace, self.model, self.sandbox_optional)
        launcher.notices += notices
        return launcher

    def trust(self) -> None:
        """Trusts the config as it was read and shown, not as it may have become since."""
        trust.grant(self.config.root, self.config.fingerprint)
        self.config = self.config_for()

    def save_setting(self, key: str, value: object) -> None:
        sources.save_setting(key, value)
        self.config = self.config_for()

    def prefetch_git_state(self) -> None:
        """Starts `git status` for the next session's prompt. Only for a message that is sent at once."""
        from agent_tui_sandboxes.git.state import git_state

        self._git_state = asyncio.create_task(git_state(self.workspace))

    async def open(self, session_id: str | None = None, **overrides: Any) -> "Engine":
        """Opens a stored session, or a new one. `overrides` are settings, kept as flags if it succeeds."""
        await asyncio.to_thread(import_module, "agent_tui.wiring.engine")
        from .engine import build_engine

        git_state, self._git_state = self._git_state, None
        journal = self.journal_for(session_id)
        try:
            config = self.config_for(overrides, journal)
            engine = await build_engine(
                config, self.workspace, self.folder, journal, self.model, self.sandbox_optional, git_state
            )
        except BaseException:
            journal.close()
            raise
        if overrides:
            self.config = self.config_for(overrides)
        while self.notices:
            engine.notify(self.notices.pop(0))
        return engine

    async def reopen(self, closed: "Engine", **changes: Any) -> "Engine":
        """Opens a session again as it was, but for `changes`. Later sessions do not inherit them."""
        live = closed.settings.model_dump(include=LIVE_SETTINGS, exclude_none=True)
        config, session_id = self.config, closed.id if closed.state.log else None
        # A setting that was reset in the session must not come back from a flag.
        reset = dict.fromkeys(LIVE_SETTINGS)
        try:
            engine = await self.open(session_id, **{**closed.config.carried, **reset, **live, **changes})
        finally:
            self.config = config
        engine.keep_settings()
        return engine

    async def open_demo(self, **overrides: Any) -> "Engine":
        """Opens the scripted demo, in a scratch repository and store that `close` deletes."""
        from agent_tui import demo
        from agent_tui_sessions.sqlite import SqliteStore

        scratch = Path(tempfile.mkdtemp(prefix="agent-tui-demo-")).resolve()
        self._cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        workspace = Workspace.around(await asyncio.to_thread(demo.create_project, scratch / "shop"))
        store = SqliteStore(scratch / "state")
        self._cleanup.callback(store.close)
        config = demo.configure(self.config_for(overrides))
        model = demo.model(delay=0 if config.batch else demo.WORD_SECONDS)
        launcher = _DemoLauncher(config, workspace, model, sandbox_optional=True)
        launcher.store, launcher.folder = store, store.folder
        engine = await launcher.open()
        if not engine.sandbox.isolated:
            engine.notify(demo.no_sandbox_notice(workspace.root))
        return engine

    async def close(self) -> None:
        """Closes the model and what the launcher opened. Call it after the last engine is closed."""
        await self.model.close()
        await self._cleanup.aclose()

    def config_for(self, overrides: dict[str, Any] | None = None, journal: "Journal | None" = None) -> Config:
        """Reads the config anew, with this run's flags and what the journal's session carries over."""
        given = {**self.config.flags, **(overrides or {})}
        flags = {key: value for key, value in given.items() if value is not None}
        resumed = journal.state.configured if journal else None
        return load_config(self.config.root, flags, self.config.batch, resumed)

    def journal_for(self, session_id: str | None) -> "Journal":
        """Opens and locks a stored session's log, or creates a new one."""
        from agent_tui_sessions.journal import Journal

        from .stored_sessions import open_journal

        if session_id is None:
            return Journal.create(self.store, self.project)
        return open_journal(self.store, self.store.find(session_id), self.project, self.workspace)


class _DemoLauncher(Launcher):
    def config_for(self, overrides: dict[str, Any] | None = None, journal: "Journal | None" = None) -> Config:
        return self.config


def launcher_in(
    folder: Path,
    settings: Mapping[str, Any],
    model: "Model",
    batch: bool = False,
    sandbox_optional: bool = False,
) -> Launcher:
    """Makes a launcher for a folder.

    `settings` have the priority of command-line flags. One of our worktrees keeps the settings of the
    checkout it came from.
    """
    folder = folder.expanduser()
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the one that the agent should work in.")
    workspace, worktree = outside_worktree(Workspace.around(folder))
    flags = {key: value for key, value in settings.items() if value is not None}
    launcher = Launcher(load_config(workspace.root, flags, batch), workspace, model, sandbox_optional)
    return launcher.inside(worktree) if worktree else launcher


def outside_worktree(workspace: Workspace) -> "tuple[Workspace, Worktree | None]":
    """Maps one of our worktrees to (the same place in its origin, the worktree).

    Any other workspace comes back as it is, with None.
    """
    if not (workspace.root / ".git").is_file():  # spares most runs the import
        return workspace, None
    from agent_tui_sandboxes.git.worktrees import Worktree

    if worktree := Worktree.at(workspace.root):
        start = worktree.origin / workspace.display(workspace.start)
        workspace = replace(workspace, root=worktree.origin, start=start)
    return workspace, worktree


def untrusted_settings(config: Config) -> str:
    """The repository's settings that were left out for lack of trust, as one line without secrets."""
    if not config.untrusted:
        return ""
    from agent_tui.config.redaction import masked_text
    from agent_tui.util.text import one_line

    return one_line(masked_text("; ".join(config.untrusted)), 400)


def untrusted_warning(launcher: Launcher) -> str | None:
    if left_out := untrusted_settings(launcher.config):
        return (
            f"Left out until you run `agent-tui` in {launcher.config.root} and trust its config: {left_out}"
        )
    return None
