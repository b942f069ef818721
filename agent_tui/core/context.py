"""Builds the messages that the model is sent from a session's log, and estimates their size.

Each tool call is followed by its one result, before any other message. Until a compaction or a new system
prompt, each request extends the last, so that the provider's cache is used.
"""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agent_tui.models.protocol import Image, Message
from agent_tui.models.token_estimates import byte_size
from agent_tui.util.text import clip
from agent_tui_sessions.events import (
    Briefed,
    Compacted,
    Event,
    ModelResponse,
    Note,
    Rewound,
    ToolFinished,
    UserMessage,
)
from agent_tui_sessions.journal import Journal
from agent_tui_sessions.records import ToolCall

Blobs = Callable[[str], bytes]
_AFTER_FINISH = {
    "interrupted": "The user interrupted that reply.",
    "length": "That reply hit the output limit. Go on from where it stopped, in smaller pieces.",
    "content_filter": "The provider's content filter stopped that reply.",
}
BYTES_PER_TOKEN = 3.5
IMAGE_TOKENS = 5000  # above what providers charge for one image after scaling it down
_MESSAGE_BYTES = 40  # roles, ids and other framing
_TOOL_USE_TOKENS = 700  # providers add instructions of their own when tools are declared


@dataclass(frozen=True, slots=True)
class Entry:
    """A message of the conversation, with the seq of the event that it came from."""

    seq: int
    message: Message
    has_tool_images: bool = False


class View:
    """The conversation as the model sees it. It is updated event by event, never rebuilt for a request."""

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
        """The system prompt, and the summary if there is one."""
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
        """Puts a result's images in a user message, since some providers accept none in a tool result."""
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


def masked(entries: Sequence[Entry], upto_seq: int, keep: int) -> list[Entry]:
    """The entries, with tool output up to that seq cut to `keep` characters."""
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


def size(messages: Iterable[Message], bytes_per_token: float = BYTES_PER_TOKEN) -> int:
    """Estimates the tokens in these messages from their bytes."""
    total = 0.0
    for message in messages:
        length = byte_size(message) + _MESSAGE_BYTES * (1 + len(message.calls))
        total += length / bytes_per_token + IMAGE_TOKENS * len(message.images)
    return round(total)


def _unsummarised(events: Sequence[Event]) -> list[Event]:
    """The events that no summary has replaced, and the system prompt that was in use at the summary."""
    summaries = (it for it in reversed(events) if it.type == "compacted" and it.kind == "summary")
    upto_seq = next((summary.upto_seq for summary in summaries), 0)
    prompts = [event for event in events if event.type == "briefed" and event.seq <= upto_seq]
    return [*prompts[-1:], *(event for event in events if event.seq > upto_seq)]


class ModelContext:
    """A `View` that follows the log. Its size is the provider's last count plus an estimate for the rest."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._rebuild()
        journal.listeners.append(self._follow)

    def _rebuild(self) -> None:
        self.view = View(self._journal.store.blob)
        # The last reply with reported usage, and how many entries its request held.
        self._counted: tuple[ModelResponse, int] | None = None
        self._is_current = False  # whether that request is still how the next one begins
        for event in _unsummarised(self._journal.state.events):
            if not isinstance(event, Rewound):
                self._follow(event)

    def _follow(self, event: Event) -> None:
        match event:
            case Rewound():
                self._rebuild()
            case Compacted(kind="summary"):
                self._counted = None
            case Compacted() | Briefed():
                self._is_current = False
            case ModelResponse() if event.charge.usage.input_tokens and not event.charge.estimated:
                self._counted = (event, len(self.view.entries))
                self._is_current = True
        self.view.follow(event)

    @property
    def tool_tokens(self) -> int:
        return round(len(json.dumps(self.view.tools)) / BYTES_PER_TOKEN)

    def estimate(self) -> int:
        if self._counted is None or not self._is_current:
            return self.tool_tokens + size(self.view.messages)
        reply, known = self._counted
        return reply.charge.usage.input_tokens + size(entry.message for entry in self.view.entries[known:])

    def upper_bound(self, model: str) -> int:
        """A token count that the request cannot exceed, for budgets. It assumes a token for each byte."""
        counted = self._counted_bound(model)
        if counted and self._is_current:
            return counted
        system, *rest = self.view.messages
        head = round((size([system]) + self.tool_tokens) * 1.3) + _TOOL_USE_TOKENS
        # Masking only takes away, and a new prompt adds only its own size, so an older count still holds.
        return head + min(size(rest, 1), counted or sys.maxsize)

    def _counted_bound(self, model: str) -> int | None:
        if self._counted is None or self._counted[0].model != model:
            return None
        reply, known = self._counted
        newer = size((entry.message for entry in self.view.entries[known:]), 1)
        return reply.charge.usage.input_tokens + reply.charge.usage.reasoning_tokens + newer

    def report(self) -> list[tuple[str, int]]:
        """What fills the window, part by part, scaled to add up to the estimate."""
        system, *summary = self.view.head
        parts = {"System prompt": size([system]), "Tools": self.tool_tokens, "Summary": size(summary)}
        for role, name in (("user", "Your messages"), ("assistant", "Replies"), ("tool", "Tool results")):
            parts[name] = size(entry.message for entry in self.view.entries if entry.message.role == role)
        scale = self.estimate() / sum(parts.values())
        return [(name, round(tokens * scale)) for name, tokens in parts.items() if tokens]
