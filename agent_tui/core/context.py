"""The model's view of a session, as a projection of its log.

Two things always hold. Each call is followed by its one result, before any other message.
And until a compaction or a new briefing, each request extends the last, so provider caches hit.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agent_tui.models.protocol import Image, Message
from agent_tui.util.text import clip
from agent_tui_sessions.events import (
    Briefed,
    Compacted,
    Event,
    ModelResponse,
    Note,
    ToolFinished,
    UserMessage,
)
from agent_tui_sessions.records import ToolCall

Blobs = Callable[[str], bytes]
_AFTER_FINISH = {
    "interrupted": "The user interrupted that reply.",
    "length": "That reply hit the output limit. Go on from where it stopped, in smaller pieces.",
    "content_filter": "The provider's content filter stopped that reply.",
}


@dataclass(frozen=True, slots=True)
class Entry:
    seq: int
    message: Message
    has_tool_images: bool = False


class View:
    """Built up event by event, so that a step costs the same however long the session is."""

    def __init__(self, blob: Blobs) -> None:
        self._blob = blob
        self.system = ""
        self.tools: list[dict[str, Any]] = []
        self.summary: Compacted | None = None
        self.entries: list[Entry] = []
        self._calls: Sequence[ToolCall] = ()  # of the last reply, while results are missing
        self._results: dict[int, ToolFinished] = {}
        self._held: list[Message] = []  # what arrived between a call and its result

    @classmethod
    def of(cls, events: Sequence[Event], blob: Blobs) -> "View":
        view = cls(blob)
        for event in events:
            view.follow(event)
        return view

    @property
    def head(self) -> list[Message]:
        messages = [Message("system", self.system)]
        if self.summary:
            messages.append(_notice(summary_text(self.summary)))
        return messages

    @property
    def messages(self) -> list[Message]:
        return self.head + [entry.message for entry in self.entries]

    def follow(self, event: Event) -> None:
        match event:
            case Briefed():
                self.system = self._blob(event.prompt).decode()
                self.tools = json.loads(self._blob(event.tools))
            case UserMessage():
                self._add(event.seq, self._from_user(event))
            case Note():
                self._add(event.seq, _notice(event.text))
            case ModelResponse():
                self._add_reply(event)
            case ToolFinished():
                self._add_result(event)
            case Compacted(kind="mask"):
                self.entries = masked(self.entries, event.upto_seq, event.keep)
            case Compacted(kind="summary"):
                self.summary = event
                self.entries = [entry for entry in self.entries if entry.seq > event.upto_seq]

    def _add(self, seq: int, message: Message) -> None:
        if self._calls:
            self._held.append(message)
        else:
            self.entries.append(Entry(seq, message))

    def _add_reply(self, event: ModelResponse) -> None:
        calls = [call.as_written() for call in event.calls]
        message = Message(
            "assistant",
            event.text,
            model=event.model,
            reasoning=event.reasoning,
            opaque=event.opaque,
            calls=calls,
        )
        if event.text.strip() or event.calls:
            self.entries.append(Entry(event.seq, message))
        self._calls = calls
        if not event.calls and event.finish in _AFTER_FINISH:
            self._add(event.seq, _notice(_AFTER_FINISH[event.finish]))

    def _add_result(self, event: ToolFinished) -> None:
        self._results[event.step] = event
        if any(call.step not in self._results for call in self._calls):
            return
        results = [Message("tool", self._results[call.step].text, call=call) for call in self._calls]
        # One seq for all, so that no compaction can cut between them.
        self.entries += [Entry(event.seq, message) for message in results]
        self.entries += [
            Entry(event.seq, self._images_of(self._results[call.step]), has_tool_images=True)
            for call in self._calls
            if self._results[call.step].attachments
        ]
        self.entries += [Entry(event.seq, message) for message in self._held]
        self._calls = ()
        self._results = {}
        self._held = []

    def _images_of(self, result: ToolFinished) -> Message:
        """Some providers take no image inside a result, but all take one in a user's message."""
        names = json.dumps([it.name for it in result.attachments], ensure_ascii=False)
        notice = _notice(f"Images from the {result.tool} call above, not from the user: {names}")
        return replace(
            notice, images=[Image(it.media_type, self._blob(it.blob)) for it in result.attachments]
        )

    def _from_user(self, event: UserMessage) -> Message:
        parts = [event.text]
        images = []
        for attachment in event.attachments:
            data = self._blob(attachment.blob)
            if attachment.media_type.startswith("image/"):
                images.append(Image(attachment.media_type, data))
            else:
                text = data.decode(errors="replace")
                parts.append(f"<attached path={json.dumps(attachment.name)}>\n{text}\n</attached>")
        return Message("user", "\n\n".join(parts), images=images)


def request_messages(events: Sequence[Event], blob: Blobs) -> list[Message]:
    """What the model is sent after these events."""
    return View.of(events, blob).messages


def masked(entries: Sequence[Entry], upto_seq: int, keep: int) -> list[Entry]:
    return [_masked(entry, keep) if entry.seq <= upto_seq else entry for entry in entries]


def _masked(entry: Entry, keep: int) -> Entry:
    if entry.has_tool_images:
        return Entry(entry.seq, _notice("A call's images were left out here to save space."))
    # The margin keeps a masked output from being masked again, and a short one from growing.
    if entry.message.role != "tool" or len(entry.message.text) <= keep + 150:
        return entry
    text = f"[Shortened to save space. Repeat the call if you need it.]\n{clip(entry.message.text, keep)}"
    return Entry(entry.seq, replace(entry.message, text=text))


def summary_text(event: Compacted) -> str:
    return f"Earlier messages were replaced by this record.\n\n{event.memory}\n\n## Summary\n{event.summary}"


def _notice(text: str) -> Message:
    return Message("user", f"<notice>\n{text}\n</notice>")
