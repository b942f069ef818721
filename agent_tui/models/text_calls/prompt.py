"""Writes tools, calls and results into a conversation's text, for requests that declare no tools."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agent_tui.models.protocol import Message
from agent_tui_sessions.records import ToolCall

_INSTRUCTIONS = """# Tools
To use a tool, end your reply with this, once for each call, and then stop:
<tool_call>
{"name": "the tool's name", "arguments": {"an argument": "its value"}}
</tool_call>
The results come in the next message. Never write a result yourself. These are the tools:"""


def tool_guide(tools: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join([_INSTRUCTIONS, *(json.dumps(dict(tool), ensure_ascii=False) for tool in tools)])


def call_json(call: ToolCall) -> str:
    return f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments or "{}"}}}'


def with_tagged_calls(reply: Message) -> list[Message]:
    calls = [f"<tool_call>\n{call_json(call)}\n</tool_call>" for call in reply.calls]
    return [Message("assistant", "\n".join(filter(None, [reply.text, *calls])))]


def as_text(
    messages: Sequence[Message],
    guide: str = "",
    write_reply: Callable[[Message], list[Message]] = with_tagged_calls,
) -> list[Message]:
    """The same conversation without native calls. `guide` ends the system prompt."""
    written: list[Message] = []
    for message in messages:
        if message.role == "assistant":
            written += write_reply(message)
            continue
        if message.role == "tool":
            message = _result(message)
        if written and message.role == written[-1].role == "user":
            last = written.pop()
            message = Message("user", f"{last.text}\n\n{message.text}", [*last.images, *message.images])
        written.append(message)
    if not guide:
        return written
    system = written.pop(0).text if written and written[0].role == "system" else ""
    return [Message("system", f"{system.rstrip()}\n\n{guide}".lstrip()), *written]


def _result(message: Message) -> Message:
    name = message.call.name if message.call else ""
    return Message("user", f'<tool_result name="{name}">\n{message.text}\n</tool_result>', message.images)
