"""The points that a session can be rewound to, and the dialog that picks one."""

from agent_tui.ui.blocks import Block
from agent_tui_sessions.events import ToolFinished, UserMessage
from agent_tui_sessions.state import State

from ..step_labels import failure_label, short_name
from .changes import change_list, line_counts
from .content import Prose, Span, diff, section, spaced, user_message, verbatim
from .picker import Item, Picker

RewindPoint = UserMessage | int  # just before the message, or just after the step with that number


def rewind_point_of(state: State, seq: int, step: int | None) -> RewindPoint | None:
    """The point that a row of the trace stands for: its own, or else the last one before it."""
    if step is not None:
        return step if state.steps[step].finished else None
    earlier = (event for event in reversed(state.events) if event.seq <= seq)
    event = next((it for it in earlier if isinstance(it, UserMessage | ToolFinished)), None)
    if isinstance(event, ToolFinished):
        # Reads run side by side, so the one that finished last need not be the last of its reply.
        calls = state.steps[event.step].response.calls
        return max(call.step for call in calls if state.steps[call.step].finished)
    return event


class RewindPicker(Picker[RewindPoint]):
    """Lists messages and steps, with the cursor on the last message."""

    def __init__(self, state: State, start: RewindPoint | None = None) -> None:
        self._state = state
        items = [_item(event) for event in state.events if isinstance(event, UserMessage | ToolFinished)]
        index = [item.value for item in items].index((state.turn or 0) if start is None else start)
        super().__init__(
            "Rewind",
            items,
            index=index,
            preview=self._describe,
            verb="preview",
            placeholder="Go back to before a message or after a step. Type to search",
        )

    def _describe(self, point: RewindPoint) -> list[Block]:
        if isinstance(point, UserMessage):
            later = (it for it in self._state.events if it.seq > point.seq and isinstance(it, ToolFinished))
            paths = {change.path for event in later for change in event.changes}
            head = [
                Prose(("Back to before this message, which returns to the prompt.", "muted")),
                user_message(point.text),
            ]
            names = [Prose(path, marker="· ") for path in sorted(paths)]
            return spaced(head, section("Files changed since", names))
        finished = self._state.steps[point].finished
        assert finished, "only finished steps are listed"
        body = spaced(change_list(finished.changes), diff(finished.diff)) or verbatim(finished.text)
        return spaced([Prose((f"Back to just after step {point}, which is kept.", "muted"))], body)


def _item(event: UserMessage | ToolFinished) -> Item[RewindPoint]:
    if isinstance(event, UserMessage):
        return Item(event, event.text, lead=[("› ", "primary")])
    fact: list[Span] = [(failure_label(event), "error"), *line_counts(event.changes)]
    return Item(
        event.step,
        f"{short_name(event.tool)} {event.title}",
        fact=fact,
        lead=[(f"{event.step:>4} ", "muted")],
    )
