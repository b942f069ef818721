"""A small model's `write_file`: the action has the path, and a second reply the content, as a code block.

Inside a JSON string, such a model drops blank lines and imports, and avoids double quotes.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agent_tui.models.protocol import Message, Reply, Request
from agent_tui_sessions.records import ToolCall, Usage

WRITE = "write_file"

# For a second try, where the model answered with another action instead of a code block.
CONTENT_SCHEMA = {
    "type": "object",
    "properties": {"file_content": {"type": "string"}},
    "required": ["file_content"],
    "additionalProperties": False,
}

_NO_BLOCK = "Nothing was written. Take the action again, and then give the content in the form asked for."
_OPENING = re.compile(r"(?m)^(`{3,})[^`\n]*\n")
_TAGGED = re.compile(r"(?s)<file\b[^>\n]*>\n?(.*)</file>")


def without_content(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    if tool["name"] != WRITE:
        return tool
    return {
        "name": WRITE,
        "description": "Create or change a file. You are then asked for its content.",
        "parameters": {"properties": {"path": {"type": "string"}}, "required": ["path"]},
    }


def lacks_content(reply: Reply) -> bool:
    return reply.finish == "stop" and len(reply.calls) == 1 and list(_arguments(reply.calls[0])) == ["path"]


def content_request(sent: Request, action_text: str, call: ToolCall) -> Request:
    messages = [*sent.messages, Message("assistant", action_text), _question(_arguments(call)["path"])]
    return replace(sent, messages=messages, reply_schema=None)


def is_unreadable(block: Reply, call: ToolCall) -> bool:
    return block.finish == "stop" and _content(block.text, _arguments(call)["path"]) is None


def with_content(action: Reply, block: Reply) -> Reply:
    """Merges a `write_file` action with the reply that holds its content.

    Input tokens are counted from the second request, which contains all of the first.
    """
    (call,) = action.calls
    path = _arguments(call)["path"]
    content = _content(block.text, path)
    arguments = json.dumps({"path": path, "content": content}, ensure_ascii=False)
    call = call.model_copy(update={"problem": _NO_BLOCK} if content is None else {"arguments": arguments})
    usage = block.usage + Usage(output_tokens=action.usage.output_tokens)
    return replace(action, calls=[call], finish=block.finish, usage=usage)


def as_exchange(reply: Message) -> tuple[Message, list[Message]]:
    """Splits an earlier `write_file` reply into the action, and two messages that carry its content."""
    arguments = _arguments(reply.calls[0]) if len(reply.calls) == 1 else {}
    if "path" not in arguments or "content" not in arguments:
        return reply, []
    path, content = arguments["path"], arguments["content"]
    call = reply.calls[0].model_copy(update={"arguments": json.dumps({"path": path}, ensure_ascii=False)})
    opening, closing = ("<file>", "</file>") if _may_hold_fences(path) else ("```", "```")
    block = "\n".join([opening, content.removesuffix("\n"), closing])
    return replace(reply, calls=[call]), [_question(path), Message("assistant", block)]


def _question(path: str) -> Message:
    form = "between <file> and </file>" if _may_hold_fences(path) else "in one code block"
    return Message(
        "user",
        f"Write the whole new content of {path}, from its first line to its last, {form}. "
        "Copy the lines that stay exactly as they are. No JSON action, and no other text.",
    )


def _may_hold_fences(path: str) -> bool:
    return path.lower().endswith((".md", ".mdx", ".markdown"))


def _content(text: str, path: str) -> str | None:
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        if list(held := json.loads(text, strict=False)) == ["file_content"]:
            return str(held["file_content"].removesuffix("\n") + "\n")
    return _read_block(text, path)


def _read_block(text: str, path: str) -> str | None:
    opening, tagged = _OPENING.search(text), _TAGGED.search(text)
    if tagged and (opening is None or _may_hold_fences(path)):
        return tagged[1].removesuffix("\n") + "\n"
    if opening is None:
        return text.strip() + "\n" if path.endswith(".json") and _is_json_content(text) else None
    body = text[opening.end() :]
    closings = [found.start() for found in re.finditer(rf"(?m)^{opening[1]}[ \t]*$", body)]
    return body[: closings[-1 if _may_hold_fences(path) else 0]] if closings else None


def _is_json_content(text: str) -> bool:
    """Whether the text is a JSON file's content, not an action. Models leave the fence off such a file."""
    with suppress(ValueError, TypeError, RecursionError):
        return "thought" not in json.loads(text)
    return False


def _arguments(call: ToolCall) -> dict[str, str]:
    """The text arguments of a `write_file`. Empty for any other call."""
    with suppress(ValueError, AttributeError, RecursionError):
        if call.name == WRITE and not call.problem:
            return {name: it for name, it in json.loads(call.arguments).items() if isinstance(it, str)}
    return {}
