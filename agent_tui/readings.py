"""What results, summaries and spans all read off a log."""

from collections.abc import Sequence

from agent_tui_sessions.events import Event, ModelResponse, TurnResumed, UserMessage


def begins_work(event: Event) -> bool:
    """Whether it starts a turn, or carries one on."""
    return isinstance(event, TurnResumed) or (isinstance(event, UserMessage) and not event.steering)


def answer_of(events: Sequence[Event]) -> str:
    """The last reply of the turn, joined to any before it that the output limit cut short."""
    pieces: list[str] = []
    for event in reversed(events):
        if isinstance(event, UserMessage):
            break
        if isinstance(event, ModelResponse):
            if event.calls or (pieces and event.finish != "length"):
                break
            pieces.append(event.text)
    return "".join(reversed(pieces))
