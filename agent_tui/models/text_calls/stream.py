"""Keeps calls and `<think>` blocks out of a reply's text, also while it streams."""

import re
from dataclasses import replace

from agent_tui.models.protocol import DeltaKind, OnDelta, Reply

from .formats import MARKERS

TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}
# Some chat templates write the opening tag themselves, so the reply has only the closing one.
_LONE_CLOSING = re.compile(r"^</think>[ \t]*$", re.MULTILINE)
_MARKER = re.compile("|".join(map(re.escape, MARKERS)))
_BARE_CALL = ("{", "[{", "```json")


def split_reasoning(reply: Reply) -> Reply:
    """Moves a leading `<think>` block from the text to the reasoning. Later tags are ordinary text."""
    text = reply.text.lstrip()
    if opening := next(filter(text.startswith, TAGS), None):
        thought, _, answer = text.removeprefix(opening).partition(TAGS[opening])
    elif (closing := _LONE_CLOSING.search(text)) and _is_plain(text[: closing.start()]):
        thought, answer = text[: closing.start()], text[closing.end() :]
    else:
        return reply
    return replace(reply, text=answer.lstrip(), reasoning=reply.reasoning + thought.strip())


def _is_plain(before: str) -> bool:
    return "<think>" not in before and before.count("```") % 2 == 0


class StreamFilter:
    """Passes a streamed reply on, but holds back what may be a call until `finish` says what it was."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._held = ""
        self._shown = ""
        self._closing_tag = ""  # set inside a block of reasoning
        self._has_thought = False
        self._in_call = False

    def __call__(self, kind: DeltaKind, text: str) -> None:
        if kind != "text":
            self._on_delta(kind, text)
        elif self._in_call:
            self._on_delta("arguments", text)
        else:
            self._held += text
            self._advance()

    def finish(self, answer: str) -> None:
        """Passes on what was held back and has turned out to be part of the answer."""
        if answer.startswith(self._shown) and (rest := answer[len(self._shown) :]):
            self._on_delta("text", rest)

    def _advance(self) -> None:
        if self._closing_tag:
            self._pass_reasoning()
        elif self._shown:
            self._pass_answer()
        else:
            self._begin()

    def _begin(self) -> None:
        start = self._held.lstrip()
        tags = () if self._has_thought else TAGS
        if opening := next(filter(start.startswith, tags), None):
            self._closing_tag, self._held = TAGS[opening], start.removeprefix(opening)
            self._pass_reasoning()
        elif start.startswith(_BARE_CALL):
            self._enter_call(self._held)
        elif not any(whole.startswith(start) for whole in (*tags, *_BARE_CALL)):
            self._held = start if self._has_thought else self._held
            self._pass_answer()

    def _pass_reasoning(self) -> None:
        thought, closed, rest = self._held.partition(self._closing_tag)
        if not closed:
            thought, rest = _split_before_partial(thought, (self._closing_tag,))
        self._held = rest
        if thought:
            self._on_delta("reasoning", thought)
        if closed:
            self._closing_tag, self._has_thought = "", True
            self._begin()

    def _pass_answer(self) -> None:
        marker = _MARKER.search(self._held)
        if marker:
            text, self._held = self._held[: marker.start()], self._held[marker.start() :]
        else:
            text, self._held = _split_before_partial(self._held, MARKERS)
        if text:
            self._shown += text
            self._on_delta("text", text)
        if marker:
            self._enter_call(self._held)

    def _enter_call(self, text: str) -> None:
        self._in_call = True
        self._on_delta("arguments", text)


def _split_before_partial(text: str, tags: tuple[str, ...]) -> tuple[str, str]:
    """Splits off an end that the next piece could complete to one of the tags."""
    start = max(text.rfind("<"), text.rfind("["))
    if start >= 0 and any(tag.startswith(text[start:]) for tag in tags):
        return text[:start], text[start:]
    return text, ""
