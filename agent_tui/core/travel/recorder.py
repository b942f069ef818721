"""Takes a session's checkpoints, and records which of the changes between them were the agent's."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent_tui_sandboxes.checkpoints import Change, Checkpoints, Comparison, Snapshot
from agent_tui_sandboxes.checkpoints.comparing import describe
from agent_tui_sandboxes.checkpoints.crashes import crash_after
from agent_tui_sandboxes.checkpoints.objects import write_whole
from agent_tui_sandboxes.checkpoints.trees import Entry
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.tracking.attribution import Attribution, Mark, Scope
from agent_tui_sandboxes.tracking.work import Work
from agent_tui_sandboxes.tracking.write_log import WriteLog, files_of
from agent_tui_sessions.events import Event, FilesWritten, ToolStarted, UserMessage, unwrapped
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import Authorship, FileChange

from .history import checkpoints_of

_TICK_SECONDS = 0.1
_LONGEST_WAIT = 5.0  # for commands to pause in their writing
_EXIT_SECONDS = 0.25  # by which a command's pipe may outlast it
_DEATH_SECONDS = 1.0  # by which a sandbox may outlast the agent
_MOST_LEFT = 200


@dataclass(frozen=True)
class Recorded:
    checkpoint: str
    authorship: Authorship
    comparison: Comparison  # of the agent's share

    @property
    def changes(self) -> list[FileChange]:
        return [FileChange.model_validate(it, from_attributes=True) for it in self.comparison.changes]


@dataclass(eq=False)
class RecordedStep:
    """A tool call or a check that is under way."""

    declared: list[str]
    kinds: set[str]
    untracked_starts: int
    before: Snapshot


@dataclass
class _Saved:
    """What the next process needs, beside the write log, should this one die."""

    marks: list[Mark] = field(default_factory=list)
    at: float = 0.0
    is_tracked: bool = True  # the write log has all that the step under way can write


class Recorder:
    def __init__(self, checkpoints: Checkpoints, state_folder: Path) -> None:
        self.log = WriteLog.create(state_folder, checkpoints.session_id)
        self._checkpoints = checkpoints
        self._crashed = [it for it in files_of(state_folder, checkpoints.session_id) if it.suffix == ".log"]
        self._attribution: Attribution | None = None
        self._saved = _Saved()
        self._steps: list[RecordedStep] = []
        self._is_unlogged = False  # the last step has ended, but its result is not in the session's log
        self._lock = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def step(self, journal: Journal, needs: Sequence[Need]) -> AsyncIterator[RecordedStep]:
        """Inside, call `end` when the work is done, and `clear` once the log has what that returned."""
        declared = [need.target for need in needs if need.kind == "write"]
        async with self._lock:
            await self._recover(journal)
            before = await self._mark(declared)
            await self._log_background(journal)
            step = RecordedStep(declared, {need.kind for need in needs}, self.log.untracked_starts, before)
            self._steps.append(step)
            self._save()
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        try:
            yield step
        finally:
            if step in self._steps:
                self._steps.remove(step)
            if self._is_unlogged:
                self._abandon(step)

    async def end(self, step: RecordedStep) -> Recorded:
        async with self._lock:
            self._is_unlogged = True
            try:
                await self._mark(step.declared)
                return await self._checkpoints.in_thread(self._summary)
            finally:
                self._steps.remove(step)

    def gaps_after(self, step: RecordedStep) -> dict[Path, Entry]:
        """What no checkpoint holds once the step has ended, less what others have added during it."""
        own = self._attribution.work.changes if self._attribution else {}
        shown = self._checkpoints.workspace.display
        gaps = self._checkpoints.gaps.items()
        return {path: entry for path, entry in gaps if path in step.before.gaps or shown(path) in own}

    def clear(self) -> None:
        self._is_unlogged = False
        if self._attribution:
            self._attribution.work = Work(self._attribution.last.checkpoint)
            self._saved.marks = [self._attribution.last]
            self._save()

    async def flush(self, journal: Journal, before_turn: bool = False) -> None:
        """Logs what commands have written outside any step, in this process or in one that crashed."""
        async with self._lock:
            await self._recover(journal)
            if self._attribution and not self._steps and self._has_news(self._attribution):
                await self._mark()
                await self._log_background(journal, before_turn)

    async def skip(self) -> None:
        """After a restore, whose changes no command is to be suspected of."""
        async with self._lock:
            if self._attribution:
                await self._mark(scope=Scope())

    async def close(self) -> None:
        """Once the sandbox is gone. What is not in the session's log yet stays for the next process."""
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        attribution = self._attribution
        if attribution and (attribution.has_news or attribution.work.changes or self._is_unlogged):
            self._checkpoints.note_failure()
        else:
            _remove(self.log)

    def _abandon(self, step: RecordedStep) -> None:
        """The step's result did not reach the log. Without a tracker, undo must go by the files' times."""
        self._checkpoints.note_failure()
        if step.kinds != {"shell"} or not self._is_tracked(step):
            self._attribution, self._is_unlogged = None, False
            _remove_marks(self.log)

    def _has_news(self, attribution: Attribution) -> bool:
        has_work = attribution.work.changes or attribution.work.left or self._is_unlogged
        return bool(has_work) or not attribution.is_idle or self._has_host_job

    @property
    def _has_host_job(self) -> bool:
        return self.log.untracked_until > self._saved.at + _EXIT_SECONDS

    def _is_tracked(self, step: RecordedStep) -> bool:
        """A tool that names no need, or one that a person must confirm, may write from anywhere."""
        if not step.kinds or self.log.untracked_starts != step.untracked_starts:
            return False
        return step.kinds <= {"read", "write", "net", *(["shell"] if self.log.has_tracker else [])}

    def _scope(self, is_log_whole: bool) -> Scope:
        declared = {path for step in self._steps for path in step.declared}
        if self._steps and not (is_log_whole and all(map(self._is_tracked, self._steps))):
            return Scope(declared, "unsure")
        return Scope(declared, "other" if is_log_whole and not self._has_host_job else "unknown")

    async def _mark(self, include: Sequence[str] = (), scope: Scope | None = None) -> Snapshot:
        """Takes a checkpoint, and attributes what has changed since the last."""
        log, attribution = self.log, self._attribution
        has_news = attribution is not None and not attribution.is_idle
        log.since = began = time.time()
        # Most commands write nothing, and then the tracker need not be asked.
        synchronized = await log.synchronize("before") if has_news else log.has_tracker or None
        begin = log.size
        snapshot = await self._checkpoints.snapshot(include)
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
        self._saved.is_tracked = all(step.kinds == {"shell"} for step in self._steps)
        if self.log.untracked_starts and not self.log.size:
            return  # there is no tracker, and so nothing to recover
        # With no room for it, the earlier one still serves.
        with suppress(OSError):
            write_whole(self.log.path.with_suffix(".json"), json.dumps(vars(self._saved)).encode())

    def _summary(self) -> Recorded:
        assert self._attribution
        return _summary(self._checkpoints, self._attribution)

    async def _log_background(self, journal: Journal, before_turn: bool = False) -> None:
        if self._steps or not self._attribution:
            return
        work = self._attribution.work
        step = _cut_short(journal.state.log) if self._is_unlogged else None
        if step or work.changes or set(work.left.values()) - {"other"}:
            recorded = await self._checkpoints.in_thread(self._summary)
            _append(
                journal, recorded, step or (_before_next_turn(journal.state.log) if before_turn else None)
            )
        self.clear()

    async def _watch(self) -> None:
        """Takes a checkpoint when commands pause, so that an edit of yours on top can be told from theirs."""
        size, waiting_since = 0, time.monotonic()
        while True:
            await asyncio.sleep(_TICK_SECONDS if self.log.has_tracker else 1)
            earlier, size, began = size, self.log.size, time.monotonic()
            if not (self._attribution and self._attribution.has_news):
                waiting_since = began
            elif size == earlier or began > waiting_since + _LONGEST_WAIT:
                # The next step meets the same error, and reports it.
                with suppress(SandboxError, OSError):
                    async with self._lock:
                        await self._mark()
                await asyncio.sleep(10 * (time.monotonic() - began))
                waiting_since = time.monotonic()

    async def _recover(self, journal: Journal) -> None:
        while self._crashed:
            log, events = WriteLog(self._crashed[0]), list(journal.state.log)
            recorded = await self._checkpoints.in_thread(_recovered, self._checkpoints, log, events)
            if recorded and (_cut_short(events) or recorded.authorship.parts):
                _append(journal, recorded, _cut_short(events) or _before_next_turn(events))
            _remove(log)
            del self._crashed[0]


def _summary(checkpoints: Checkpoints, attribution: Attribution) -> Recorded:
    work, end = attribution.work, attribution.last.checkpoint
    comparison = describe(checkpoints.objects, work.differences)
    changes = {path: Change(path, "modified") for path in work.mixed}
    for change in comparison.changes:
        first = changes.get(change.path, replace(change, added=0, removed=0))
        changes[change.path] = replace(
            first, added=first.added + change.added, removed=first.removed + change.removed
        )
    left = sorted(work.left.items(), key=lambda item: (item[1] == "other", item[0]))
    authorship = Authorship(
        parts=work.parts(checkpoints, end),
        unsure=sorted(work.unsure & {*changes, *(change.path for change in comparison.ignored)}),
        left=dict(left[:_MOST_LEFT]),
    )
    return Recorded(end, authorship, replace(comparison, changes=[changes[it] for it in sorted(changes)]))


def _append(journal: Journal, recorded: Recorded, belongs_to: int | None) -> None:
    written = FilesWritten(
        checkpoint=recorded.checkpoint,
        authorship=recorded.authorship,
        changes=recorded.changes,
        belongs_to=belongs_to,
    )
    journal.append(written)


def _recovered(checkpoints: Checkpoints, log: WriteLog, events: Sequence[Event]) -> Recorded | None:
    """What a dead process's commands wrote after the last checkpoint in the session's log."""
    try:
        saved = _Saved(**json.loads(log.path.with_suffix(".json").read_bytes()))
        marks = [
            mark for mark in (Mark(*it) for it in saved.marks) if checkpoints.objects.has(mark.checkpoint)
        ]
    except (OSError, ValueError, TypeError):
        return None
    last = _last_checkpointed(events)
    if not (marks and last and saved.is_tracked and log.size and log.size >= marks[-1].end):
        return None
    now = checkpoints.take().id
    ended = crash_after(checkpoints.objects.folder, checkpoints.session_id, saved.at).happened
    # Nobody sees the moment of a power cut, and the write log may have lost its end in one.
    scope = Scope(rest="unknown" if math.isinf(ended) else "other", ended=ended + _DEATH_SECONDS)
    logged = (place for place, mark in enumerate(marks) if mark.checkpoint == checkpoints_of(last)[-1])
    first, *later = marks[max(logged, default=0) :]
    attribution = Attribution(checkpoints, log, first)
    for mark in later:
        attribution.advance(mark, Scope())
    attribution.advance(Mark(now, log.size, log.size, False), scope)
    return _summary(checkpoints, attribution)


def _last_checkpointed(events: Sequence[Event]) -> Event | None:
    return next((event for event in reversed(events) if checkpoints_of(event)), None)


def _cut_short(events: Sequence[Event]) -> int | None:
    """The seq of the start of the last step, if its result came without a checkpoint or not at all."""
    started = None
    for event in reversed(events):
        if checkpoints_of(event) and unwrapped(event).type != "turn_ended":
            started = event
            break
    return started.seq if started and isinstance(unwrapped(started), ToolStarted) else None


def _before_next_turn(events: Sequence[Event]) -> int | None:
    last = _last_checkpointed(events)
    later = events[last.seq :] if last else []
    return next((event.seq - 1 for event in later if isinstance(event, UserMessage)), None)


def _remove_marks(log: WriteLog) -> None:
    log.path.with_suffix(".json").unlink(missing_ok=True)


def _remove(log: WriteLog) -> None:
    _remove_marks(log)
    log.path.unlink(missing_ok=True)
