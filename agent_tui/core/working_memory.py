"""The facts that must outlast a summary. They come from the log, so no model can garble them."""

from collections.abc import Sequence

from agent_tui.util.text import clip, one_line
from agent_tui_sessions.events import Note, ToolFinished, UserMessage
from agent_tui_sessions.state import State

_MOST_FILES = 60
_MOST_ERRORS = 3


def working_memory(state: State, upto_seq: int, limit: int) -> str:
    """About `limit` characters at most, most of them kept for the user's own words."""
    facts = {
        "Plan": clip("\n".join(f"- [{step.status}] {step.text}" for step in state.plan), limit // 8),
        "Files changed": clip(_changed_files(state), limit // 8),
        "Commands and edits that last failed": clip(_open_errors(state), limit // 8),
        "Mode": last_note(state, "mode"),
    }
    room = max(limit * 6 // 10, limit - sum(map(len, facts.values())))
    sections = {"The user's messages, oldest first": _user_words(state, upto_seq, room), **facts}
    return "\n\n".join(f"## {title}\n{text}" for title, text in sections.items() if text)


def last_note(state: State, topic: str) -> str:
    notes = (event for event in reversed(state.events) if isinstance(event, Note) and event.topic == topic)
    return next((note.text for note in notes), "")


def _user_words(state: State, upto_seq: int, limit: int) -> str:
    texts = [event.text for event in state.events if isinstance(event, UserMessage) and event.seq <= upto_seq]
    # Where there are too many, the first sets the task and the latest correct it.
    most = max(2, limit // 200)
    if len(texts) > most:
        texts = [texts[0], f"({len(texts) - most} messages left out)", *texts[1 - most :]]
    share = fair_share([len(text) for text in texts], limit)
    return "\n".join(f"<user>{clip(text, share)}</user>" for text in texts)


def fair_share(lengths: Sequence[int], limit: int) -> int:
    """The largest cap on each length that keeps their sum within the limit."""
    for index, length in enumerate(sorted(lengths)):
        share = limit // (len(lengths) - index)
        if length > share:
            return share
        limit -= length
    return max(lengths, default=0)


def _changed_files(state: State) -> str:
    results = (step.finished for step in state.steps.values() if step.finished)
    paths = list(dict.fromkeys(change.path for result in results for change in result.changes))
    return "\n".join(f"- {path}" for path in paths[-_MOST_FILES:])


def _open_errors(state: State) -> str:
    """Failures that no later run of the same call has cleared."""
    failed: dict[tuple[str, str], ToolFinished] = {}
    for step in state.steps.values():
        if result := step.finished:
            failed.pop((result.tool, result.title), None)
            if result.outcome == "error":
                failed[result.tool, result.title] = result
    latest = list(failed.values())[-_MOST_ERRORS:]
    return "\n".join(
        f"- {it.tool} {one_line(it.title, 120)}: {one_line(it.text[-300:], 300)}" for it in latest
    )
