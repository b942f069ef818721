"""Tool calls for small models: each reply is one JSON object, an action, whose schema the server enforces."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from agent_tui.models.protocol import DeltaKind, Message, OnDelta, Reply, Request

from . import file_blocks
from .formats import broken_call, new_call
from .prompt import as_text

Tool = Mapping[str, Any]

TEMPERATURE = 0.2
MAX_THOUGHT = 600  # characters; without an end, a small model may never stop

_ANSWER: Tool = {
    "name": "answer",
    "description": "End your turn, with your message to the user.",
    "parameters": {"properties": {"text": {"type": "string"}}, "required": ["text"]},
}
_FORM = """\
Each reply is one JSON object that takes one action:
{"thought": "what the task still needs, briefly", "name": "an action", "arguments": {...}}
The actions are:"""


def as_request(request: Request, server: str, withheld: Collection[str] = ()) -> Request:
    """The request with its tools described in text, and a schema for the reply."""
    messages = [_without_line_numbers(message) for message in request.messages]
    tools = [file_blocks.without_content(tool) for tool in request.tools]
    request = replace(
        request,
        messages=as_text(messages, guide(tools), write_reply),
        tools=(),
        reply_schema=schema([tool for tool in tools if tool["name"] not in withheld]),
        temperature=TEMPERATURE,
    )
    if request.effort not in (None, "none"):
        return request
    # The action's own thought stands in for reasoning, which can take a small model minutes.
    if server in ("llama_cpp", "vllm"):
        return replace(request, template_options={"enable_thinking": False})
    return replace(request, effort="none")


def guide(tools: Sequence[Tool]) -> str:
    return "\n".join([_FORM, *map(_guide_line, (*tools, _ANSWER))])


def schema(tools: Sequence[Tool]) -> dict[str, Any]:
    return {"anyOf": [_action_schema(tool) for tool in (*tools, _ANSWER)]}


def write_reply(reply: Message) -> list[Message]:
    """Rewrites an earlier reply as an action, whichever model wrote it."""
    reply, exchange = file_blocks.as_exchange(reply)
    calls = [(call.name, call.arguments or "{}") for call in reply.calls]
    thought = _json((reply.reasoning or (reply.text if calls else ""))[:MAX_THOUGHT])
    lines = (
        f'{{"thought": {thought}, "name": {_json(name)}, "arguments": {arguments}}}'
        for name, arguments in calls or [("answer", _json({"text": reply.text}))]
    )
    return [Message("assistant", "\n".join(lines)), *exchange]


def read_reply(reply: Reply) -> Reply | None:
    """Parses an action. None if the reply is not one, as from a server that has ignored the schema."""
    if not reply.text.lstrip().removeprefix("{").lstrip().startswith('"thought"'):
        return None
    try:
        action = json.loads(reply.text, strict=False)
        thought, name, arguments = str(action["thought"]), str(action["name"]), action["arguments"]
        if name == _ANSWER["name"]:
            return replace(reply, text=str(arguments["text"]), reasoning=thought)
        return replace(reply, text="", reasoning=thought, calls=[new_call(name, arguments)])
    except (ValueError, LookupError, TypeError, RecursionError):
        return replace(reply, text="", calls=[broken_call(reply.text)])


class ActionStream:
    """Shows an action's thought, and an answer's text, while the JSON around them is still being written."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._received = ""
        self._shown: dict[DeltaKind, str] = {"reasoning": "", "text": ""}

    def __call__(self, kind: DeltaKind, text: str) -> None:
        if kind != "text":
            self._on_delta(kind, text)
            return
        self._received += text
        with suppress(ValueError, LookupError, TypeError):
            action = from_json(self._received, allow_partial="trailing-strings")
            self._show("reasoning", action["thought"])
            if action["name"] == _ANSWER["name"]:
                self._show("text", action["arguments"]["text"])
            elif "arguments" in action:
                self._on_delta("arguments", text)

    def finish(self, answer: str) -> None:
        self._show("text", answer)

    def _show(self, kind: DeltaKind, whole: str) -> None:
        if rest := whole[len(self._shown[kind]) :]:
            self._shown[kind] = whole
            self._on_delta(kind, rest)


def _without_line_numbers(message: Message) -> Message:
    """Strips the line numbers from a `read_file` result. A small model would copy them into files."""
    if message.call and message.call.name == "read_file":
        return replace(message, text=re.sub(r"(?m)^\d+\t", "", message.text))
    return message


def _takes_only_text(tool: Tool) -> bool:
    arguments = tool["parameters"].get("properties", {}).values()
    return all(isinstance(it, dict) and it.get("type") == "string" for it in arguments)


def _guide_line(tool: Tool) -> str:
    parameters = tool["parameters"]
    line = f"- {tool['name']}({', '.join(parameters.get('properties', {}))}): {tool['description']}"
    return line if _takes_only_text(tool) else f"{line} It takes: {_json(parameters)}"


def _arguments_schema(tool: Tool) -> dict[str, Any]:
    """The schema of a tool's arguments in an action.

    Unless all are strings, any object is allowed: servers refuse a schema that they cannot turn into a
    grammar.
    """
    if not _takes_only_text(tool):
        return {"type": "object"}
    return {
        "type": "object",
        "properties": {name: {"type": "string"} for name in tool["parameters"].get("properties", {})},
        "required": tool["parameters"].get("required", []),
        "additionalProperties": False,
    }


def _action_schema(tool: Tool) -> dict[str, Any]:
    properties = {
        "thought": {"type": "string", "maxLength": MAX_THOUGHT},
        "name": {"const": tool["name"]},
        "arguments": _arguments_schema(tool),
    }
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
