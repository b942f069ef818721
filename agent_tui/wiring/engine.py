"""Builds an engine from the settings: model, rules, sandbox, budgets, extensions and loop."""

import asyncio
import subprocess
import threading
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from agent_tui.config import paths
from agent_tui.config.loader import Config
from agent_tui.config.settings import Settings
from agent_tui.core.approvals import Approvals
from agent_tui.core.budgets import Budgets, BudgetUse
from agent_tui.core.changes.early_reads import reads_first
from agent_tui.core.egress import Egress
from agent_tui.core.event_bus import EventBus
from agent_tui.core.extension import Parts
from agent_tui.core.inbox import Inbox
from agent_tui.core.model_selection import select_models
from agent_tui.core.signals import Notice, Progress
from agent_tui.core.tool_environment import ToolEnvironment
from agent_tui.history.checkpoint_storage import fetch_shared_files, share_new_checkpoints
from agent_tui.models.protocol import Model
from agent_tui.util import logs
from agent_tui.util.text import one_line
from agent_tui_sandboxes.backends.local import NoSandbox
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.git.host_git import host_path
from agent_tui_sandboxes.rules.grants import Grants
from agent_tui_sandboxes.shell.environment import user_environment
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.events import Configured, Note
from agent_tui_sessions.journal import Journal

from .tool_environment import (
    Callbacks,
    Locations,
    make_policy,
    open_tool_environment,
    private_folders,
    with_added_folders,
)

if TYPE_CHECKING:
    from agent_tui.core.engine import Engine
    from agent_tui.history.scopes import ChangeSet
    from agent_tui.history.undo import History
    from agent_tui_sandboxes.git.state import GitState

# For planning the mounts. That makes many system calls, and beside an import each would wait for the GIL.
_HEAD_START_SECONDS = 0.04
_COMMANDS_ASK = "commands run unsandboxed on your machine, and ask first even in auto mode"


async def build_engine(
    config: Config,
    workspace: Workspace,
    folder: Path,
    journal: Journal,
    model: Model,
    sandbox_optional: bool = False,
    git_state: "Awaitable[GitState | None] | None" = None,
) -> "Engine":
    """Builds the engine; front ends use `Launcher.open` instead. `folder` holds the project's state."""
    with logs.in_session(journal.id):
        return await _build(config, workspace, folder, journal, model, sandbox_optional, git_state)


def history_of(engine: "Engine") -> "History":
    """Undo, redo, rewind and fork for an open session."""
    from agent_tui.history.undo import History

    tool_env = engine.parts.tool_env
    return History(engine.parts.journal, engine.checkpoints, tool_env.recorder, tool_env.shell)


async def changes_of(engine: "Engine", scope: str, base: str) -> "ChangeSet":
    """The changes of the session, its last turn, the working tree, or the branch against `base`."""
    from agent_tui.history.scopes import changes_in

    return await changes_in(scope, base, history_of(engine), engine.parts.tool_env)


async def _build(
    config: Config,
    workspace: Workspace,
    folder: Path,
    journal: Journal,
    model: Model,
    sandbox_optional: bool,
    git_state: "Awaitable[GitState | None] | None",
) -> "Engine":
    settings = config.settings
    logs.start(debug=settings.debug)
    journal.profile = settings.profile
    workspace = with_added_folders(workspace, settings)
    if journal.store.shared:
        await asyncio.to_thread(fetch_shared_files, journal.store, journal.info, journal.state.log)
    bus = EventBus()
    for flaw in config.flaws:
        bus.publish(Notice(one_line(flaw, 400)))
    inbox = Inbox(journal)
    selection, why = await select_models(settings)
    if why:
        bus.publish(Notice(why, "info"))

    policy = make_policy(settings, workspace)
    approvals = Approvals(journal, policy, Grants(folder), settings.on_ask if config.batch else "wait")
    approvals.restore_grants()
    callbacks = Callbacks(
        decide_host=Egress(settings, journal, approvals, inbox).decide,
        on_progress=lambda text: bus.publish(Progress(text)),
        on_notice=lambda text: inbox.notes.append(Note(topic="sandbox", text=text)),
    )
    tool_env = await open_tool_environment(
        settings, _locations(workspace, folder, journal), policy, callbacks, sandbox_optional
    )
    share_new_checkpoints(journal, tool_env.checkpoints, tool_env.redactor, tool_env.secrets.present)
    # Notices from choosing the sandbox are for the user, not the model.
    while inbox.notes:
        bus.publish(Notice(inbox.notes.pop(0).text))
    if isinstance(tool_env.sandbox, NoSandbox):
        bus.publish(Notice(no_sandbox_notice(tool_env.sandbox.hints, settings, journal.state.configured)))

    await _load_the_rest(tool_env, settings.mode == "plan", reads_first(tool_env, config))
    from agent_tui.core.engine import Engine
    from agent_tui.core.model_calls import ModelCaller

    from .extensions import build_main_loop

    budgets = Budgets(settings, journal, bus, partial(run_alert, config, workspace, bus))
    caller = ModelCaller(model, selection, budgets, journal, bus, tool_env.redactor, tool_env.registry)
    parts = Parts(
        config, folder, journal, tool_env, approvals, budgets, caller, inbox, bus, model, git_state=git_state
    )
    try:
        loop = build_main_loop(parts, selection)
        # A rule may name a tool that is switched off here, or one that an MCP server brings later.
        for rule in policy.unknown_tools([*tool_env.registry.names, "web_search", "browse"]):
            if not rule.startswith("mcp__"):
                hint = f"For a command, write `shell({rule} *)`."
                bus.publish(Notice(f"The rule `{rule}` names no tool. {hint}"))
        if tool_env.sandbox.isolated and (lapsed := approvals.revoke_unsandboxed_grants()):
            bus.publish(Notice(f"There is a sandbox now, so these rules have ended: {', '.join(lapsed)}"))
        return Engine(loop, selection)
    except BaseException:
        await parts.close()  # the engine writes as it opens, and the store may fail
        raise


async def _load_the_rest(tool_env: ToolEnvironment, read_only: bool, is_early: bool) -> None:
    """Imports the loop and the extensions, while a sandbox that starts quickly gets under way."""

    async def start() -> None:
        with suppress(SandboxError):  # `Startup` tries again, and reports it
            if is_early and tool_env.start_early:
                await tool_env.start_early()
            else:
                await tool_env.sandbox.start(read_only=read_only)

    is_quick = tool_env.sandbox.isolated and not tool_env.starts_slowly
    starting = asyncio.create_task(start()) if is_quick else None
    try:
        if starting:
            await asyncio.wait([starting], timeout=_HEAD_START_SECONDS)
        await asyncio.to_thread(import_module, "agent_tui.wiring.extensions")
    except BaseException:
        await tool_env.close()
        raise
    finally:
        if starting:
            starting.cancel()  # only the wait: the start goes on, and `Startup` joins it


def _locations(workspace: Workspace, folder: Path, journal: Journal) -> Locations:
    store = journal.store
    return Locations(
        workspace,
        folder,
        store.output_folder(journal.id),
        Checkpoints(
            store.checkpoint_folder(journal.info.project),
            workspace,
            journal.id,
            private_folders(),
            defer=True,
        ),
        cwd=workspace.root / journal.state.cwd if journal.state.cwd else None,
    )


def run_alert(config: Config, workspace: Workspace, bus: EventBus, overrun: BudgetUse) -> None:
    """Starts the user's `budget_alert` command, without waiting for it."""
    command = config.settings.budget_alert
    if command is None:
        return
    is_from_repository = config.from_repository("budget_alert")
    # The agent may have changed the script since the user trusted it.
    if is_from_repository and not config.is_still_trusted():
        bus.publish(Notice("The budget alert was not run: it has changed since you trusted this repository."))
        return
    variables = {
        "PATH": host_path(workspace),
        "BUDGET_PROFILE": config.settings.profile,
        "BUDGET_PERIOD": overrun.period,
        "BUDGET_ACTION": overrun.budget.action,
        "BUDGET_LIMIT_USD": f"{overrun.budget.usd:g}",
        "BUDGET_SPENT_USD": f"{overrun.spent:.4f}",
    }
    try:
        # In a session of its own, so that it is delivered even if the run ends at once.
        process = subprocess.Popen(
            ["/bin/sh", "-c", command],
            cwd=config.root if is_from_repository else paths.data_folder(),
            env=user_environment() | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        bus.publish(Notice(f"The budget alert could not be started: {error.strerror}."))
    else:
        threading.Thread(target=process.wait, daemon=True).start()


def no_sandbox_notice(hints: str, settings: Settings, resumed: Configured | None) -> str:
    """The notice that there is no sandbox. The `hints` on getting one are given once in a session."""
    lint = " Your `lint` commands are not run." if settings.lint else ""
    if resumed and resumed.sandbox == "none":
        return f"There is still no sandbox: {_COMMANDS_ASK}.{lint} `agent-tui doctor` says how to get one."
    lost = f"This session ran in {resumed.sandbox}. " if resumed and resumed.sandbox else ""
    return f"{lost}No sandbox was found, so {_COMMANDS_ASK}.{lint} To get one:\n{hints}"
