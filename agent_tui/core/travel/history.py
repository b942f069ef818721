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
    Checked,
    Delegated,
    Event,
    ModelResponse,
    Restored,
    Rewound,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    UserMessage,
    unwrapped,
)
from agent_tui_sessions.records import ToolCall

# The longest that a step which was cut short can have run, unless it named a timeout.
CUT_SHORT_SECONDS = 120


@dataclass(frozen=True)
class Write:
    """A step, a check or a restore that may have changed files."""

    seq: int
    episode: Episode
    step: str = ""  # its `step_name`, if it is a step
    changed: bool = True  # something that a checkpoint covers, as far as the log knows

    @property
    def cut_short(self) -> bool:
        return self.episode.window is not None


@dataclass(frozen=True)
class Deed:
    """What one undo takes back: a turn, a rewind or a revert."""

    seq: int
    title: str
    writes: list[Write] = field(default_factory=list)
    conversation: int | None = None  # the seq that the conversation returns to, if the deed moved it


def step_name(step: int, sub_step: int | None = None) -> str:
    """3.2 is the second step of the sub-agent that step 3 started."""
    return str(step) if sub_step is None else f"{step}.{sub_step}"


def numbers_of(outer: Event, step: int) -> tuple[int, int | None]:
    """The session's step and the sub-agent's, for a step that this event names."""
    return (outer.step, step) if isinstance(outer, Delegated) else (step, None)


def checkpoints_of(event: Event) -> list[str]:
    match unwrapped(event):
        case Restored() | Checked() as pair:
            return list(filter(None, [pair.before, pair.after]))
        case ToolStarted() | ToolFinished() | TurnEnded() as single if single.checkpoint:
            return [single.checkpoint]
    return []


def writes(log: Sequence[Event]) -> Iterator[Write]:
    """A sub-agent's steps are among them, with the `seq` that they have in this log."""
    calls: dict[str, ToolCall] = {}
    for outer in log:
        match event := unwrapped(outer):
            case ModelResponse():
                calls |= {_name_in(outer, call.step): call for call in event.calls}
            case Restored():
                yield Write(outer.seq, Episode(event.before, event.after))
            case Checked(before=str(before), after=str(after)) if before != after:
                yield Write(outer.seq, Episode(before, after))
            case ToolStarted(checkpoint=str(before)):
                name = _name_in(outer, event.step)
                write = _write_of(log, outer, name, before, calls.get(name))
                if write.episode.before != write.episode.after:
                    yield write


def _name_in(outer: Event, step: int) -> str:
    return step_name(*numbers_of(outer, step))


def _write_of(log: Sequence[Event], start: Event, name: str, before: str, call: ToolCall | None) -> Write:
    ended_by = start.at + _time_limit(call)
    for outer in _after(log, start):
        event = unwrapped(outer)
        if isinstance(event, ToolFinished) and _name_in(outer, event.step) == name:
            if event.checkpoint:
                return Write(start.seq, Episode(before, event.checkpoint), name, bool(event.changes))
            ended_by = min(ended_by, outer.at)
            break
    # It was cut short, so the next checkpoint must stand in for its own.
    for outer in _after(log, start):
        if named := checkpoints_of(outer):
            return Write(start.seq, Episode(before, named[0], (start.at, min(ended_by, outer.at))), name)
    return Write(start.seq, Episode(before, None, (start.at, ended_by)), name)


def _after(log: Sequence[Event], event: Event) -> Iterator[Event]:
    """Unlike a slice, this costs nothing for what is not looked at."""
    return (log[position] for position in range(event.seq, len(log)))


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
