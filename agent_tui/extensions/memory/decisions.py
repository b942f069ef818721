"""Turns the user's answers, plan corrections and rejections into memories."""

import json
from collections.abc import Iterator

from agent_tui.util.text import clip, one_line
from agent_tui_sessions.events import ApprovalRequested
from agent_tui_sessions.memory.records import Draft, Memory
from agent_tui_sessions.records import Answer

_ANSWER = "\nAnswer: "
_REPLY_CHARACTERS = 3000


def draft_from_answer(request: ApprovalRequested, answer: Answer, task: str, session: str) -> Draft | None:
    """Turns the user's answer to a request into a memory. None if it holds nothing worth remembering."""
    reason = answer.reason.strip()
    if request.tool == "ask_user":
        # A reply that had to be cut must not stand in for the whole one later.
        question = request.text if len(reason) <= _REPLY_CHARACTERS else ""
        text = f"Question: {one_line(request.text, 600)}{_ANSWER}{clip(reason, _REPLY_CHARACTERS)}"
        return Draft(text, "answer", session, question=question) if answer.approved and reason else None
    if request.tool == "propose_plan":
        correction = clip(
            "\n".join([reason, *_edits(request.arguments, answer.arguments)]).strip(), _REPLY_CHARACTERS
        )
        text = f"The user corrected the plan for “{one_line(task, 160)}”: {correction}"
        return Draft(text, "correction", session) if correction else None
    if answer.approved or not reason:
        return None
    call = f"{request.tool} `{one_line(request.title, 160)}`"
    text = f"The user rejected {call}: {clip(reason, _REPLY_CHARACTERS)}"
    return Draft(text, "rejection", session)


def reply_in(memory: Memory) -> str:
    """The user's reply in a saved question and answer. If they have reworded it, the whole text."""
    return memory.text.partition(_ANSWER)[2] or memory.text


def _edits(proposed: str, edited: str | None) -> list[str]:
    try:
        before, after = (
            list(_lines(json.loads(text, strict=False))) for text in (proposed, edited or proposed)
        )
    except ValueError:
        return []
    edits = [f"Added: {line}" for line in after if line not in before]
    edits += [f"Dropped: {line}" for line in before if line not in after]
    return edits if edits or before == after else [f"New order: {'; '.join(after)}"]


def _lines(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from filter(None, map(str.strip, value.splitlines()))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lines(item)
