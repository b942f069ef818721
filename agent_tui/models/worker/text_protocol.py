"""Tool calls written as text, for models that have no native ones."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agent_tui.models.protocol import DeltaKind, Message, OnDelta, Reply
from agent_tui_sessions.records import ToolCall

from .stream import new_call_id

OPEN = "<tool_call>"
CLOSE = "</tool_call>"

_INSTRUCTIONS = f"""# Tools
To use a tool, end your reply with this, once for each call, and then stop:
{OPEN}
{{"name": "the tool's name", "arguments": {{"an argument": "its value"}}}}
{CLOSE}
The results come in the next message. Never write a result yourself. These are the tools:"""

_CALL_START = re.compile(OPEN + r"\s*(?:```(?:json)?\s*)?(?=\{|$)")


def as_text(messages: Sequence[Message], tools: Sequence[Mapping[str, Any]]) -> list[Message]:
    """The same conversation with no native calls, and with the tools described in its system prompt."""
    written: list[Message] = []
    for message in map(_without_calls, messages):
        if written and message.role == written[-1].role == "user":
            last = written.pop()
            message = Message("user", f"{last.text}\n\n{message.text}", [*last.images, *message.images])
        written.append(message)
    if not tools:
        return written
    system = written.pop(0).text if written and written[0].role == "system" else ""
    guide = "\n".join([_INSTRUCTIONS, *(json.dumps(dict(tool)) for tool in tools)])
    return [Message("system", f"{system}\n\n{guide}".lstrip()), *written]


def read_calls(reply: Reply) -> Reply:
    """Text after the first call is dropped: it can only be about results that the model has not seen."""
    first = match = _CALL_START.search(reply.text)
    calls = []
    while match:
        call, end = _read_call(reply.text, match.end())
        calls.append(call)
        match = _CALL_START.search(reply.text, end)
        if match and "<tool_result" in reply.text[end : match.start()]:
            break
    if first is None:
        return reply
    finish = "tool_calls" if reply.finish == "stop" else reply.finish
    return replace(reply, text=reply.text[: first.start()].rstrip(), calls=calls, finish=finish)


def hiding_calls(on_delta: OnDelta) -> OnDelta:
    """Passes text on up to the first call, holding back whatever may be the start of one."""
    held = ""

    def forward(kind: DeltaKind, text: str) -> None:
        nonlocal held
        if kind == "text":
            if held == OPEN:
                return
            text, held, _ = (held + text).partition(OPEN)
            start = text.rfind("<")
            if not held and start >= 0 and OPEN.startswith(text[start:]):
                text, held = text[:start], text[start:]
        if text:
            on_delta(kind, text)

    return forward


def _without_calls(message: Message) -> Message:
    if message.role == "tool":
        name = message.call.name if message.call else ""
        return Message("user", f'<tool_result name="{name}">\n{message.text}\n</tool_result>', message.images)
    if message.role != "assistant":
        return message
    calls = [
        f'{OPEN}\n{{"name": {json.dumps(call.name)}, "arguments": {call.arguments or "{}"}}}\n{CLOSE}'
        for call in message.calls
    ]
    return Message("assistant", "\n".join(filter(None, [message.text, *calls])))


def _read_call(text: str, start: int) -> tuple[ToolCall, int]:
    """A call and where it ends. One that does not parse keeps its broken text, and so is never run."""
    with suppress(ValueError, RecursionError):
        # Decoding, not searching, finds the end: an argument may itself hold the closing tag.
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        beside_name = {key: item for key, item in value.items() if key != "name"}
        arguments = value.get("arguments", value.get("parameters", beside_name))
        written = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
        return ToolCall(id=new_call_id(), name=str(value.get("name", "")), arguments=written), end
    body = text[start:].partition(CLOSE)[0]
    name = re.search(r'"name"\s*:\s*"([^"]*)"', body)
    return ToolCall(id=new_call_id(), name=name[1] if name else "", arguments=body or "{"), start + len(body)
