"""Takes a session's checkpoints, and records which of the changes between them were the agent's."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent_tui_sandboxes.checkpoints.scanner import Depth
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints, Snapshot
from agent_tui_sandboxes.checkpoints.tracking.attribution import AgentChanges, Attribution, Mark, Scope
from agent_tui_sandboxes.checkpoints.tracking.write_log import WriteLog, files_of
from agent_tui_sandboxes.checkpoints.trees import Entry
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.git.private.folders import PrivateGit
from agent_tui_sandboxes.git.private.records import Records
from agent_tui_sandboxes.needs import Need
from agent_tui_sessions.events import FilesWritten
from agent_tui_sessions.journal import Journal

from .crash_recovery import (
    RecordedChanges,
    RecoveryState,
    before_next_turn,
    cut_short,
    forget_progress,
    recovered,
    remove_log,
    summary_of,
)

_TICK_SECONDS = 0.1
_LONGEST_WAIT = 5.0  # for commands to pause in their writing
_EXIT_SECONDS = 0.25  # by which a command's pipe may outlast it


@dataclass(eq=False)
class RecordedStep:
    """A tool call or a check that is under way."""

    declared: list[str]  # the paths that it said it would write
    is_command: bool  # it is a command that runs in the sandbox, if there is one
    is_opaque: bool  # it can write from the host, without saying where
    untracked_starts: int
    before: Snapshot
    is_sealed: bool = False
    is_unlogged: bool = False  # it has ended, but its result is not in the session's log


class Recorder:
    """Takes checkpoints around steps, and uses the sandbox's write log to tell who changed each file."""

    def __init__(self, checkpoints: Checkpoints, state_folder: Path, git: PrivateGit | None = None) -> None:
        workspace = checkpoints.workspace
        self.git = git or PrivateGit(workspace, Records(state_folder, checkpoints.session_id, workspace.root))
        self._summarised: list[str] = []  # the records of git that the last summary named
        self.log = WriteLog.create(state_folder, checkpoints.session_id)
        self._checkpoints = checkpoints
        self._crashed = [it for it in files_of(state_folder, checkpoints.session_id) if it.suffix == ".log"]
        self._attribution: Attribution | None = None
        self._saved = RecoveryState()
        self._steps: list[RecordedStep] = []
        self._mounted_gaps: Mapping[Path, Entry] = {}
        self._is_unlogged = False  # a step's work is still here, since its result never reached the log
        self._lock = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def step(
        self, journal: Journal, needs: Sequence[Need], is_opaque: bool = False
    ) -> AsyncIterator[RecordedStep]:
        """Takes the checkpoint before a step. Inside, call `end`, log its result, then call `logged`."""
        declared = [need.target for need in needs if need.kind == "write"]
        kinds = {need.kind for need in needs}
        is_file_tool = bool(declared) and kinds <= {"read", "write"} and not is_opaque
        spares_other_files = is_file_tool or (not is_opaque and self._is_reading_command(needs))
        async with self._lock:
            await self._recover(journal)
            await self.git.sync()
            depth: Depth = "reported" if spares_other_files else "all"
            before = await self._mark(declared, depth=depth, is_command_next="shell" in kinds)
            await self._log_background(journal)
            is_opaque = is_opaque or "host" in kinds
            step = RecordedStep(
                declared, "shell" in kinds and not is_opaque, is_opaque, self.log.untracked_starts, before
            )
            self._steps.append(step)
            self._save()
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        try:
            yield step
        finally:
            if step in self._steps:
                self._steps.remove(step)
            if step.is_unlogged:
                self._abandon(step)

    def _is_reading_command(self, needs: Sequence[Need]) -> bool:
        """Whether it is a tracked command that only reads. Not asked where that would save nothing."""
        if self._checkpoints.is_told_of_every_write or not self.log.has_tracker:
            return False
        from agent_tui_sandboxes.rules.commands.written_files import only_reads  # loads tree-sitter

        match needs:
            case [Need("shell", command, variables=(), is_input=False)]:
                return only_reads(command)
        return False

    async def end(self, step: RecordedStep) -> RecordedChanges:
        async with self._lock:
            step.is_unlogged = True
            try:
                await self.git.sync()
                await self._mark(step.declared, depth=self._depth_after(step))
                return await self._checkpoints.in_thread(self._summary)
            finally:
                self._steps.remove(step)

    def _depth_after(self, step: RecordedStep) -> Depth:
        """If it is known what a step wrote, what others wrote meanwhile can wait for the next checkpoint.

        Two names may be those of one file, renamed on a disk that ignores case. Only a listing shows that.
        """
        is_known = self._is_tracked(step) and (step.is_command or bool(step.declared))
        return "named" if is_known and self._steps == [step] and len(step.declared) <= 1 else "all"

    def gaps_after(self, step: RecordedStep) -> dict[Path, Entry]:
        """The files that no checkpoint holds after the step, except those that others added during it."""
        own = self._attribution.work.changes if self._attribution else {}
        shown = self._checkpoints.workspace.display
        gaps = self._checkpoints.gaps.items()
        return {path: entry for path, entry in gaps if path in step.before.gaps or shown(path) in own}

    def logged(self, step: RecordedStep) -> None:
        step.is_unlogged = False
        self._clear()

    async def seal(self) -> None:
        """Marks a file tool's writing as finished, so that later edits in the same step are not its own."""
        async with self._lock:
            await self._mark([path for step in self._steps for path in step.declared])
            for step in self._steps:
                step.is_sealed = True

    def _clear(self) -> None:
        self._is_unlogged = False
        self.git.records.logged(self._summarised)
        if self._attribution:
            self._attribution.work = AgentChanges(self._attribution.last.checkpoint)
            self._saved.marks = [self._attribution.last]
            self._save()

    async def flush(self, journal: Journal, before_turn: bool = False) -> None:
        """Logs what commands have written outside any step, in this process or in one that crashed."""
        async with self._lock:
            await self._recover(journal)
            await self.git.sync()
            has_writes = self._attribution and self._may_have_writes(self._attribution)
            if not self._steps and (has_writes or self.git.records.unlogged):
                await self._mark()
                await self._log_background(journal, before_turn)

    async def skip(self) -> None:
        """Takes a checkpoint after a restore, so that its changes are not attributed to a command."""
        async with self._lock:
            if self._attribution:
                await self._mark(scope=Scope())

    async def close(self) -> None:
        """Stops recording.

        Call it once the sandbox is gone. Unlogged writes stay in the write log for the next process.
        """
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        attribution = self._attribution
        if attribution and (attribution.has_news or attribution.work.changes or self._is_unlogged):
            self._checkpoints.note_failure()
        else:
            remove_log(self.log)

    def _abandon(self, step: RecordedStep) -> None:
        """Cleans up after a step whose result was never logged.

        Without a write tracker, undo must then go by the files' times.
        """
        self._checkpoints.note_failure()
        self._is_unlogged = step.is_command and self._is_tracked(step)
        if not (self._is_unlogged or self._steps):
            self._attribution = None
            forget_progress(self.log)

    def _may_have_writes(self, attribution: Attribution) -> bool:
        has_work = attribution.work.changes or attribution.work.left or self._is_unlogged
        return bool(has_work) or not attribution.is_idle or self._has_host_job

    @property
    def _has_host_job(self) -> bool:
        return self.log.untracked_until > self._saved.at + _EXIT_SECONDS

    def _is_tracked(self, step: RecordedStep) -> bool:
        if step.is_opaque or self.log.untracked_starts != step.untracked_starts:
            return False
        return self.log.has_tracker or not step.is_command

    def _scope(self, is_log_whole: bool) -> Scope:
        declared = {path for step in self._steps if not step.is_sealed for path in step.declared}
        if self._steps and not (is_log_whole and all(map(self._is_tracked, self._steps))):
            return Scope(declared, "unsure")
        return Scope(declared, "other" if is_log_whole and not self._has_host_job else "unknown")

    async def _mark(
        self,
        include: Sequence[str] = (),
        scope: Scope | None = None,
        depth: Depth = "all",
        is_command_next: bool = False,
    ) -> Snapshot:
        """Takes a checkpoint, and attributes what has changed since the last."""
        log, attribution = self.log, self._attribution
        begin, began = log.size, time.time()
        has_news = attribution is not None and not attribution.is_idle
        if self._has_host_job or self._checkpoints.is_told_of_every_write:
            depth = "all"
        # Most commands write nothing, and then the tracker need not be asked.
        synchronized = await log.synchronize("before") if has_news else log.has_tracker or None
        if has_news and depth != "all":
            depth = "reported" if synchronized else "all"
        begin = log.size if has_news else begin
        if attribution and has_news:
            # FSEvents reports a write only once the file is closed, which a virtual machine may put off.
            await self._checkpoints.in_thread(lambda: self._checkpoints.recheck(attribution.written_paths()))
        snapshot = await self._checkpoints.snapshot(include, depth)
        # A file that no checkpoint can hold is only mounted read-only as the next command starts.
        if depth == "all" and (is_command_next or snapshot.gaps.items() <= self._mounted_gaps.items()):
            self._mounted_gaps = snapshot.gaps
            log.note_checkpoint(began)
        if synchronized and (has_news or log.size > begin):
            synchronized = await log.synchronize("after")
        mark = Mark(snapshot.id, begin, log.size, bool(synchronized))
        await self._checkpoints.in_thread(
            self._advance, mark, scope or self._scope(synchronized is not False)
        )
        self._saved.at = began
        self._save()
        return snapshot

    def _advance(self, mark: Mark, scope: Scope) -> None:
        if self._attribution:
            self._attribution.advance(mark, scope)
            self._saved.marks.append(mark)
        else:
            self._attribution = Attribution(self._checkpoints, self.log, mark)
            self._saved.marks = [mark]

    def _save(self) -> None:
        self._saved.is_tracked = all(step.is_command for step in self._steps)
        if self.log.untracked_starts and not self.log.size:
            return  # there is no tracker, and so nothing to recover
        self._saved.save(self.log)

    def _summary(self) -> RecordedChanges:
        assert self._attribution
        recorded = summary_of(self._checkpoints, self._attribution.work, self._attribution.last.checkpoint)
        self._summarised = list(self.git.records.unlogged)
        return replace(recorded, authorship=recorded.authorship.model_copy(update={"git": self._summarised}))

    async def _log_background(self, journal: Journal, before_turn: bool = False) -> None:
        if self._steps or not self._attribution:
            return
        work = self._attribution.work
        step = cut_short(journal.state.log) if self._is_unlogged else None
        if step or work.changes or self.git.records.unlogged or set(work.left.values()) - {"other"}:
            recorded = await self._checkpoints.in_thread(self._summary)
            _append(journal, recorded, step or (before_next_turn(journal.state.log) if before_turn else None))
        self._clear()

    async def _watch(self) -> None:
        """Takes a checkpoint whenever commands pause, to tell their writes from later edits by the user.

        It also takes one when the user saves during a command, which may go on to destroy that file.
        """
        size, waiting_since = 0, time.monotonic()
        while True:
            await asyncio.sleep(_TICK_SECONDS if self.log.has_tracker else 1)
            earlier, size, began = size, self.log.size, time.monotonic()
            has_news = self._attribution is not None and self._attribution.has_news
            if has_news and size != earlier and began <= waiting_since + _LONGEST_WAIT:
                continue
            if has_news or self._is_command_running:
                # The next step meets the same error, and reports it.
                with suppress(SandboxError, OSError):
                    async with self._lock:
                        if has_news or await self._have_others_written():
                            await self._mark()
                await asyncio.sleep(10 * (time.monotonic() - began))
            waiting_since = time.monotonic()

    @property
    def _is_command_running(self) -> bool:
        """Whether a tracked command is the step under way, and a watcher makes it cheap to look for saves."""
        is_tracked = all(step.is_command and self._is_tracked(step) for step in self._steps)
        return bool(self._steps) and is_tracked and self._checkpoints.is_watching

    async def _have_others_written(self) -> bool:
        if not (self._is_command_running and self._attribution):
            return False
        return (await self._checkpoints.snapshot(depth="reported")).id != self._attribution.last.checkpoint

    async def _recover(self, journal: Journal) -> None:
        while self._crashed:
            log, events = WriteLog(self._crashed[0]), list(journal.state.log)
            recorded = await self._checkpoints.in_thread(recovered, self._checkpoints, log, events)
            if recorded and (cut_short(events) or recorded.authorship.parts):
                _append(journal, recorded, cut_short(events) or before_next_turn(events))
            remove_log(log)
            del self._crashed[0]


def _append(journal: Journal, recorded: RecordedChanges, belongs_to: int | None) -> None:
    written = FilesWritten(
        checkpoint=recorded.checkpoint,
        authorship=recorded.authorship,
        changes=recorded.changes,
        belongs_to=belongs_to,
    )
    journal.append(written)
