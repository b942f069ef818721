"""What a log says about the files: when they changed, and what undo and redo would take back.

Files know no branches, so all of this reads the whole log, rewound parts included.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from agent_tui.text import one_line
from agent_tui_sandboxes.checkpoints.planning import Episode
from agent_tui_sessions.events import (
    Event,
    ModelResponse,
    Restored,
    Rewound,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    UserMessage,
)
from agent_tui_sessions.records import ToolCall

# How long after its start a step that was cut short is taken to have written, unless it named a timeout.
CUT_SHORT_SECONDS = 120


@dataclass(frozen=True)
class Write:
    """A step or a restore that may have changed files."""

    seq: int
    episode: Episode
    step: int = 0  # 0 for a restore
    changed: bool = True  # something that a checkpoint covers, as far as the log knows

    @property
    def cut_short(self) -> bool:
        return self.episode.ended_by is not None


@dataclass(frozen=True)
class Deed:
    """What one undo takes back: a turn, a rewind or a revert."""

    seq: int
    title: str
    writes: list[Write] = field(default_factory=list)
    conversation: int | None = None  # the seq that the conversation returns to, if the deed moved it


def checkpoints_of(event: Event) -> list[str]:
    if isinstance(event, Restored):
        return [event.before, event.after]
    if isinstance(event, ToolStarted | ToolFinished | TurnEnded) and event.checkpoint:
        return [event.checkpoint]
    return []


def writes(log: Sequence[Event]) -> Iterator[Write]:
    calls = {call.step: call for event in log if isinstance(event, ModelResponse) for call in event.calls}
    for position, event in enumerate(log):
        if isinstance(event, Restored):
            yield Write(event.seq, Episode(event.before, event.after))
        elif isinstance(event, ToolStarted) and event.checkpoint:
            following = (log[later] for later in range(position + 1, len(log)))
            write = _write_of(event, event.checkpoint, calls.get(event.step), following)
            if write.episode.before != write.episode.after:
                yield write


def _write_of(started: ToolStarted, before: str, call: ToolCall | None, following: Iterator[Event]) -> Write:
    """After a crash, the next checkpoint must stand in for the step's own."""
    ended_by = started.at + _time_limit(call)
    for event in following:
        named = checkpoints_of(event)
        if isinstance(event, ToolFinished) and event.step == started.step:
            if named:
                return Write(started.seq, Episode(before, named[0]), started.step, bool(event.changes))
            ended_by = min(ended_by, event.at)
        elif named:
            return Write(started.seq, Episode(before, named[0], min(ended_by, event.at)), started.step)
    return Write(started.seq, Episode(before, None, ended_by), started.step)


def _time_limit(call: ToolCall | None) -> float:
    with suppress(ValueError, TypeError, KeyError):
        return float(json.loads(call.arguments if call else "")["timeout"])
    return CUT_SHORT_SECONDS


class Stacks:
    """The deeds that undo can take back and those that redo can put back, the next one last."""

    def __init__(self, log: Sequence[Event]) -> None:
        self.done: list[Deed] = []
        self.undone: list[tuple[Deed, Deed]] = []  # each deed with the undo that took it back
        by_seq = {write.seq: write for write in writes(log)}
        turn = Deed(0, "the first turn")
        left_at = None  # where the conversation was before the Rewound that goes with the next restore
        for event in log:
            if isinstance(event, UserMessage) and not event.steering:
                turn = Deed(event.seq, f'the turn "{one_line(event.text, 60)}"')
            elif isinstance(event, Rewound):
                left_at = event.seq - 1
            elif isinstance(event, Restored):
                self._restored(event, Deed(event.seq, f"the {event.kind}", [by_seq[event.seq]], left_at))
                left_at = None
            elif event.seq in by_seq:
                self._stepped(turn, by_seq[event.seq])

    def _stepped(self, turn: Deed, write: Write) -> None:
        if not self.done or self.done[-1].seq != turn.seq:
            self.done.append(replace(turn, writes=[]))
        self.done[-1].writes.append(write)
        if write.changed:
            self.undone.clear()

    def _restored(self, event: Restored, restore: Deed) -> None:
        if event.kind == "undo":
            while self.done and (deed := self.done.pop()):
                if deed.seq == event.target:
                    self.undone.append((deed, restore))
                    break
        elif event.kind == "redo" and self.undone:
            deed, _ = self.undone.pop()
            self.done.append(replace(deed, conversation=restore.conversation))
        else:
            self.done.append(restore)
            self.undone.clear()
