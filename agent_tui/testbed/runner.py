"""Runs one script in a scratch folder, and resumes it after each fault as a user would."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent_tui.config import paths
from agent_tui.config.loader import load_config
from agent_tui.core.driver import drive
from agent_tui.core.engine import Engine
from agent_tui.core.event_bus import Item
from agent_tui.core.signals import Notice
from agent_tui.core.totals import answer_of
from agent_tui.errors import UsageError
from agent_tui.models.protocol import Model, ModelError, OnDelta, Reply, Request
from agent_tui.wiring.launcher import Launcher, untrusted_settings
from agent_tui.wiring.stores import chosen_store
from agent_tui_sandboxes.errors import SandboxUnavailable
from agent_tui_sandboxes.files.walk import Walk
from agent_tui_sandboxes.git.clones import create_repository
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.errors import StoreError
from agent_tui_sessions.events import Event, ModelResponse, unwrapped
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import Status

from .faults import REPLY_KINDS, FaultyStore, inject_sandbox_faults
from .provider import MODELS, Provider, ScriptLine
from .trial import StepKey, Trial, calls_in, log_problems, running_steps, unclear_stops

STALL_SECONDS = 1.0
BACKOFF_SECONDS = 0.01
MAX_FILES = 20_000
MAX_BYTES = 500_000_000


class ScriptedModel:
    """Sends every request to the scripted provider, whichever model a role or a fallback names."""

    def __init__(self, model: Model, provider: Provider, wire: str) -> None:
        self._model = model
        self._provider = provider
        self._wire = wire
        self._lock = asyncio.Lock()  # sub-agents take their lines one at a time
        self._earlier_scripts: list[list[ScriptLine]] = []  # what was left of the script before each reply
        self.is_faulted = False  # whether the last request failed of a seeded fault
        self.problems: list[str] = []

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        async with self._lock:
            coming = self._provider.fault_schedule.peek("request", REPLY_KINDS)
            fault = coming if coming and coming.way != "trickles" else None
            script = list(self._provider.script)
            fired = len(self._provider.fault_schedule.fired)
            try:
                reply = await self._send(request, on_delta, stalls=bool(fault and fault.way == "stalls"))
            except ModelError:
                self.is_faulted = fault in self._provider.fault_schedule.fired[fired:]
                raise
            self.is_faulted = False
            if fault in self._provider.fault_schedule.fired[fired:]:
                self.problems.append(f"A broken reply was taken for a whole one ({fault}).")
            if request.tools:
                self._earlier_scripts.append(script)
            return reply

    def go_back_to(self, replies: int) -> None:
        """Rewinds the script to after that many replies, so that those the store lost are given again."""
        if replies < len(self._earlier_scripts):
            self._provider.script = self._earlier_scripts[replies]
            del self._earlier_scripts[replies:]

    async def close(self) -> None:
        """Does nothing: the model process belongs to the testbed."""

    async def _send(self, request: Request, on_delta: OnDelta, stalls: bool) -> Reply:
        scripted = replace(
            request,
            model=MODELS[self._wire][0],
            api_base=self._provider.api_base(self._wire),
            stall_seconds=STALL_SECONDS if stalls else request.stall_seconds,
        )
        try:
            return await self._model.complete(scripted, on_delta)
        except ModelError as error:
            error.retry_after = error.retry_after or BACKOFF_SECONDS
            raise


@dataclass(frozen=True)
class RunFolders:
    """The folders of one run."""

    config_root: Path  # the folder whose config and trust count
    workspace: Path
    state: Path


@dataclass(frozen=True)
class _Ending:
    status: Status
    error: str | None
    answer: str = ""


class _Launcher(Launcher):
    """A launcher that exposes the journal before the engine opens, since opening may log events."""

    on_journal: Callable[[Journal], None]

    def journal_for(self, session_id: str | None) -> Journal:
        journal = super().journal_for(session_id)
        self.on_journal(journal)
        return journal


class ScriptRun:
    """One run of a script, across the restarts that faults cause."""

    def __init__(
        self, folders: RunFolders, provider: Provider, wire: str, model: Model, settings: Mapping[str, Any]
    ) -> None:
        self._folders = folders
        self._provider = provider
        self._scripted = ScriptedModel(model, provider, wire)
        scripted = {"model": MODELS[wire][0], "api_base": provider.api_base(wire), "embedder": "lexical"}
        self._flags = {"on_ask": "deny", **settings, **scripted}
        self._session: str | None = None
        self._published: list[Event] = []
        self._notices: list[str] = []
        self._killed: set[StepKey] = set()

    async def execute(self, prompt: str) -> Trial:
        stops: list[str] = []
        while True:
            self._scripted.is_faulted = False
            with closing(FaultyStore(self._folders.state, self._provider.fault_schedule)) as store:
                ending = await self._attempt(store, prompt)
                log = store.events(self._session) if self._session else []
            if ending.status != "failed" or not (store.has_failed or self._scripted.is_faulted):
                return self._trial(ending, stops, log)
            stops.append(ending.error or "")
            replies = (it for it in map(unwrapped, log) if isinstance(it, ModelResponse))
            self._scripted.go_back_to(sum(it.finish != "interrupted" for it in replies))

    async def _attempt(self, store: FaultyStore, prompt: str) -> _Ending:
        """Opens the session and runs it once, as after a restart: only the store and the files carry over."""
        try:
            return await self._work(await self._open(store), prompt)
        except StoreError as error:
            return _Ending("failed", str(error))
        except SandboxUnavailable as error:
            raise UsageError(str(error)) from error

    async def _open(self, store: FaultyStore) -> Engine:
        folders = self._folders
        config = load_config(folders.config_root, self._flags, batch=True)
        if left_out := untrusted_settings(config):
            self._notices.append(f"Left out of the repository's config until it is trusted: {left_out}")
        launcher = _Launcher(config, Workspace(folders.workspace, folders.workspace), self._scripted)
        launcher.store, launcher.folder, launcher.on_journal = store, folders.state, self._watch
        return await launcher.open(self._session if self._session and store.has(self._session) else None)

    def _watch(self, journal: Journal) -> None:
        self._session = journal.id
        journal.listeners.append(self._published.append)

    async def _work(self, engine: Engine, prompt: str) -> _Ending:
        state = engine.state
        inject_sandbox_faults(
            engine.sandbox,
            self._provider.fault_schedule,
            lambda: self._killed.update(running_steps(state.log)),
        )
        async with drive(engine, self._listen):
            engine.start(None if state.turn else prompt)
        return _Ending(engine.ending.status, engine.error, answer_of(state.events))

    async def _listen(self, items: AsyncIterator[Item]) -> None:
        async for item in items:
            if isinstance(item, Notice):
                self._notices.append(item.text)

    def _trial(self, ending: _Ending, stops: list[str], log: list[Event]) -> Trial:
        fired = tuple(self._provider.fault_schedule.fired)
        problems = [
            *(f"A real provider would have refused {it}." for it in self._provider.take_refusals()),
            *self._scripted.problems,
            *log_problems(log, ending.status),
            *unclear_stops([*stops, *filter(None, [ending.error])]),
        ]
        if log != self._published:
            problems.append("The store does not hold exactly the events that the run reported.")
        return Trial(
            status=ending.status,
            answer=ending.answer,
            error=ending.error,
            calls=tuple(calls_in(log, self._killed, any(fault.kind == "store" for fault in fired))),
            requests=tuple(self._provider.requests),
            notices=tuple(dict.fromkeys(self._notices)),
            folder=self._folders.workspace,
            faults=fired,
            stops=tuple(stops),
            problems=tuple(problems),
        )


def make_workspace(target: Path, origin: Path | None, files: Mapping[str, str | bytes]) -> None:
    """A repository with one commit: the files of `origin` that are not ignored, and then `files`."""
    target.mkdir(parents=True)
    try:
        if origin:
            _copy(origin, target)
        for name, content in files.items():
            path = inside(target, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise UsageError(f"The testbed's folder cannot be made: {error}. Check the files named.") from error
    if any(target.iterdir()):
        create_repository(target, "Start")


def inside(root: Path, name: str) -> Path:
    path = (root / name).resolve() if "\0" not in name else root
    if root not in path.parents or ".git" in path.relative_to(root).parts:
        raise UsageError(f"{name!r} is not a file of the project. Give a path such as src/app.py.")
    return path


def copy_kept_tools(origin: Path, state_folder: Path) -> None:
    with closing(chosen_store()) as store:
        projects = store.query("SELECT id FROM projects WHERE path = ?", str(origin))
    for project in projects:
        kept = paths.project_folder(project["id"]) / "tools"
        if kept.is_dir():
            shutil.copytree(kept, state_folder / "tools")


def _copy(origin: Path, target: Path) -> None:
    found: list[Path] = []
    size = 0
    for path in map(Path, Walk(Workspace(origin, origin), origin, lambda: None).paths()):
        if path.is_file() or path.is_symlink():
            found.append(path)
            size += path.lstat().st_size
        if len(found) > MAX_FILES or size > MAX_BYTES:
            raise UsageError(
                f"{origin} is too large to copy for each run: the limit is {MAX_FILES:,} files and "
                f"{MAX_BYTES // 10**6} MB. Name a smaller folder, or list the large files in .gitignore."
            )
    for path in found:
        copy = target / path.relative_to(origin)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy, follow_symlinks=False)
