"""Prompts, paths, commands and output reach a span only through this module, and only if enabled."""

import json
from collections.abc import Callable
from typing import Any

from agent_tui.util.text import clip
from agent_tui_sessions.events import Event, ModelResponse, Note, ToolFinished, UserMessage
from agent_tui_sessions.records import ToolCall

from .spans import Attributes

MAX_CHARACTERS = 16_000
MAX_MESSAGES = 50
Message = dict[str, Any]


class NoContent:
    """The default: spans get no content."""

    def for_sub_agent(self) -> "NoContent":
        """A new instance, for a sub-agent's conversation."""
        return self

    def observe(self, event: Event) -> Event:
        """Takes note of an event, and returns it without what spans must not show."""
        return event

    def text(self, text: str | None) -> str | None:
        return None

    def of_call(self, response: ModelResponse) -> Attributes:
        return {}

    def of_turn(self) -> Attributes:
        return {}


class Content(NoContent):
    """Redacted and shortened content. A model call shows only the messages that are new since the last."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        from agent_tui.core.log_redaction import Withheld

        self._redact = redact
        self._withheld = Withheld()
        self._call_ids: dict[int, str] = {}
        self._unsent: list[Message] = []
        self._prompt: Message | None = None
        self._answer: Message | None = None

    def for_sub_agent(self) -> "Content":
        return Content(self._redact)

    def observe(self, event: Event) -> Event:
        event = self._withheld.from_event(event)
        match event:
            case UserMessage() | Note():
                self._unsent.append({"role": "user", "parts": self._parts("text", event.text)})
                if isinstance(event, UserMessage) and not event.steering:
                    self._prompt, self._answer = self._unsent[-1], None
            case ModelResponse():
                self._call_ids |= {call.step: call.id for call in event.calls}
            case ToolFinished():
                call_id = self._call_ids.pop(event.step, None)
                part = {"type": "tool_call_response", "id": call_id, "response": self.text(event.text)}
                self._unsent.append({"role": "tool", "parts": [part]})
        return event

    def text(self, text: str | None) -> str | None:
        return clip(self._redact(text), MAX_CHARACTERS) if text else None

    def of_call(self, response: ModelResponse) -> Attributes:
        parts = [*self._parts("reasoning", response.reasoning), *self._parts("text", response.text)]
        parts += map(self._call_part, response.calls)
        finish = "tool_call" if response.finish == "tool_calls" else response.finish
        reply = {"role": "assistant", "parts": parts, "finish_reason": finish}
        self._answer = None if response.calls else reply
        sent, self._unsent = self._unsent[-MAX_MESSAGES:], []
        return _messages(sent, reply)

    def of_turn(self) -> Attributes:
        return _messages([self._prompt] if self._prompt else [], self._answer)

    def _parts(self, kind: str, text: str) -> list[Message]:
        return [{"type": kind, "content": self.text(text)}] if text else []

    def _call_part(self, call: ToolCall) -> Message:
        arguments = self.text(call.arguments)
        return {"type": "tool_call", "id": call.id, "name": self.text(call.name), "arguments": arguments}


def _messages(given: list[Message], reply: Message | None) -> Attributes:
    return {
        "gen_ai.input.messages": json.dumps(given, ensure_ascii=False) if given else None,
        "gen_ai.output.messages": json.dumps([reply], ensure_ascii=False) if reply else None,
    }
