"""Sizes a request without a tokenizer: from the provider's last count, and from bytes for what is newer."""

import json
import sys
from collections.abc import Iterable, Sequence

from agent_tui.models.protocol import Message
from agent_tui.models.token_estimates import byte_size
from agent_tui_sessions.events import Briefed, Compacted, Event, ModelResponse, Rewound
from agent_tui_sessions.journal import Journal

from .context import View

BYTES_PER_TOKEN = 3.5
IMAGE_TOKENS = 5000  # above what providers charge for one image after scaling it down
_MESSAGE_BYTES = 40  # roles, ids and other framing
_TOOL_USE_TOKENS = 700  # providers add instructions of their own when tools are declared


def size(messages: Iterable[Message], bytes_per_token: float = BYTES_PER_TOKEN) -> int:
    total = 0.0
    for message in messages:
        length = byte_size(message) + _MESSAGE_BYTES * (1 + len(message.calls))
        total += length / bytes_per_token + IMAGE_TOKENS * len(message.images)
    return round(total)


def _unsummarised(events: Sequence[Event]) -> list[Event]:
    """What a summary has replaced need not be built only to be thrown away."""
    summaries = (it for it in reversed(events) if it.type == "compacted" and it.kind == "summary")
    upto_seq = next((summary.upto_seq for summary in summaries), 0)
    briefings = [event for event in events if event.type == "briefed" and event.seq <= upto_seq]
    return [*briefings[-1:], *(event for event in events if event.seq > upto_seq)]


class ModelContext:
    """The live view of a session, and its size in tokens."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._rebuild()
        journal.listeners.append(self._follow)

    def _rebuild(self) -> None:
        self.view = View(self._journal.store.blob)
        # The last reply with reported usage, and how many entries its request held.
        self._anchor: tuple[ModelResponse, int] | None = None
        self._is_current = False  # whether that request is still how the next one begins
        for event in _unsummarised(self._journal.state.events):
            if not isinstance(event, Rewound):
                self._follow(event)

    def _follow(self, event: Event) -> None:
        match event:
            case Rewound():
                self._rebuild()
            case Compacted(kind="summary"):
                self._anchor = None
            case Compacted() | Briefed():
                self._is_current = False
            case ModelResponse() if event.charge.usage.input_tokens and not event.charge.estimated:
                self._anchor = (event, len(self.view.entries))
                self._is_current = True
        self.view.follow(event)

    @property
    def tool_tokens(self) -> int:
        return round(len(json.dumps(self.view.tools)) / BYTES_PER_TOKEN)

    def estimate(self) -> int:
        if self._anchor is None or not self._is_current:
            return self.tool_tokens + size(self.view.messages)
        reply, known = self._anchor
        return reply.charge.usage.input_tokens + size(entry.message for entry in self.view.entries[known:])

    def upper_bound(self, model: str) -> int:
        """For budgets. No tokenizer makes more than one token of a byte; our own prose makes far fewer."""
        counted = self._counted_bound(model)
        if counted and self._is_current:
            return counted
        system, *rest = self.view.messages
        head = round((size([system]) + self.tool_tokens) * 1.3) + _TOOL_USE_TOKENS
        # Masking only takes away, and a new briefing adds no more than itself, so an older count still holds.
        return head + min(size(rest, 1), counted or sys.maxsize)

    def _counted_bound(self, model: str) -> int | None:
        if self._anchor is None or self._anchor[0].model != model:
            return None
        reply, known = self._anchor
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
