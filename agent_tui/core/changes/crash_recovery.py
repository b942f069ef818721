"""Summarises the agent's share of file changes, and recovers it from the write log after a crash."""

import json
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from agent_tui_sandboxes.checkpoints.compare import Change, Comparison, describe, secret_changes
from agent_tui_sandboxes.checkpoints.crashes import crash_after
from agent_tui_sandboxes.checkpoints.objects import write_whole
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.checkpoints.tracking.attribution import AgentChanges, Attribution, Mark, Scope
from agent_tui_sandboxes.checkpoints.tracking.write_log import WriteLog
from agent_tui_sessions.events import Event, ToolStarted, UserMessage, unwrapped
from agent_tui_sessions.records import Authorship, FileChange

from .file_log import checkpoints_of

_MOST_LEFT = 200
_SECTOR_BYTES = 512
_OUTLIVE_SECONDS = 1.0  # by which a sandbox may outlast the agent


@dataclass(frozen=True)
class RecordedChanges:
    """The agent's share of the changes up to a checkpoint."""

    checkpoint: str
    authorship: Authorship
    comparison: Comparison  # of the agent's share

    @property
    def changes(self) -> list[FileChange]:
        return [FileChange.model_validate(it, from_attributes=True) for it in self.comparison.changes]


def summary_of(checkpoints: Checkpoints, work: AgentChanges, end: str) -> RecordedChanges:
    """Summarises the agent's file changes. Blocking: call it through `Checkpoints.in_thread`."""
    comparison = describe(checkpoints.objects, work.differences)
    changes = {path: Change(path, "modified") for path in work.mixed}
    for change in comparison.changes:
        first = changes.get(change.path, replace(change, added=0, removed=0))
        changes[change.path] = replace(
            first, added=first.added + change.added, removed=first.removed + change.removed
        )
    left = sorted(work.left.items(), key=lambda item: (item[1] == "other", item[0]))
    unlisted = comparison.ignored + secret_changes(work.differences)
    authorship = Authorship(
        parts=work.parts(checkpoints, end),
        unsure=sorted(work.unsure & {*changes, *(change.path for change in unlisted)}),
        left=dict(left[:_MOST_LEFT]),
    )
    return RecordedChanges(
        end, authorship, replace(comparison, changes=[changes[it] for it in sorted(changes)])
    )


def summary_of_restore(
    checkpoints: Checkpoints, before: str, after: str, paths: Collection[str]
) -> RecordedChanges:
    """What a restore changed: the `paths` that it wrote, not what others saved meanwhile."""
    work = AgentChanges(before)
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    for difference in checkpoints.trees.differences(before, after):
        if difference.path in paths or difference.path in folders or not difference.covered:
            work.add(difference)
        else:
            work.leave(difference, "other")
    return summary_of(checkpoints, work, after)


@dataclass
class RecoveryState:
    """Saved beside the write log, so that the next process can read that log after a crash."""

    marks: list[Mark] = field(default_factory=list)
    at: float = 0.0
    is_tracked: bool = True  # the write log has all that the step under way can write

    def save(self, log: WriteLog) -> None:
        path, data = log.path.with_suffix(".json"), json.dumps(vars(self)).encode().ljust(_SECTOR_BYTES)
        with suppress(OSError):  # on a full disk, the earlier file is still usable
            # A step saves five times. One sector is written whole or not at all, and far quicker than a file.
            if path.exists() and path.stat().st_size == len(data) == _SECTOR_BYTES:
                with path.open("r+b", buffering=0) as file:
                    file.write(data)
            else:
                write_whole(path, data)


def recovered(checkpoints: Checkpoints, log: WriteLog, events: Sequence[Event]) -> RecordedChanges | None:
    """What a crashed process's commands wrote after the last checkpoint in the session's log."""
    try:
        saved = RecoveryState(**json.loads(log.path.with_suffix(".json").read_bytes()))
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
    # After a power cut the time of the crash is unknown, and the write log may have lost its end.
    scope = Scope(rest="unknown" if math.isinf(ended) else "other", ended=ended + _OUTLIVE_SECONDS)
    logged = (place for place, mark in enumerate(marks) if mark.checkpoint == checkpoints_of(last)[-1])
    first, *later = marks[max(logged, default=0) :]
    attribution = Attribution(checkpoints, log, first)
    for mark in later:
        attribution.advance(mark, Scope())
    attribution.advance(Mark(now, log.size, log.size, False), scope)
    return summary_of(checkpoints, attribution.work, now)


def _last_checkpointed(events: Sequence[Event]) -> Event | None:
    return next((event for event in reversed(events) if checkpoints_of(event)), None)


def cut_short(events: Sequence[Event]) -> int | None:
    """The seq at which the last step started, if no checkpoint was logged after it. Otherwise None."""
    started = None
    for event in reversed(events):
        if checkpoints_of(event) and unwrapped(event).type != "turn_ended":
            started = event
            break
    return started.seq if started and isinstance(unwrapped(started), ToolStarted) else None


def before_next_turn(events: Sequence[Event]) -> int | None:
    """The seq just before the first user message after the last checkpoint, if there is one."""
    last = _last_checkpointed(events)
    later = events[last.seq :] if last else []
    return next((event.seq - 1 for event in later if isinstance(event, UserMessage)), None)


def forget_progress(log: WriteLog) -> None:
    log.path.with_suffix(".json").unlink(missing_ok=True)


def remove_log(log: WriteLog) -> None:
    forget_progress(log)
    log.path.unlink(missing_ok=True)
