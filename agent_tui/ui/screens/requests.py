"""A model call laid out for reading: the request as it was sent, then the reply."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from agent_tui.core.context import Blobs, View
from agent_tui.models.protocol import Message
from agent_tui.ui.blocks import Block
from agent_tui.util.units import counted
from agent_tui_sessions.events import ModelResponse
from agent_tui_sessions.records import ToolCall
from agent_tui_sessions.state import State, branch

from .content import GAP, Heading, Prose, spaced, verbatim

_ROLES = {"system": "accent", "user": "primary", "assistant": "secondary", "tool": "warning"}


def describe_call(state: State, response: ModelResponse, blob: Blobs) -> tuple[list[Block], int]:
    """The blocks, and the index of the first that follows the model's previous reply."""
    view = View.of(branch(state.log, response.seq - 1), blob)
    schemas = spaced(*map(_schema, view.tools))
    blocks = [Heading(("tools", "accent"), counted(len(view.tools), "schema")), *schemas, GAP]
    first_new = 0
    previous = ""
    for message in view.messages:
        if previous in ("system", "assistant"):
            first_new = len(blocks)
        blocks += [*_message(message), GAP]
        previous = message.role
    reply = _reply(response.reasoning, response.text, response.calls)
    return [*blocks, Heading(("the reply", "success"), response.model), *reply], first_new


def _schema(tool: Mapping[str, Any]) -> list[Block]:
    parameters = json.dumps(tool.get("parameters"), ensure_ascii=False)
    return [
        Prose((tool["name"], "bold"), f"  {tool.get('description')}"),
        *verbatim(parameters, "json", "  "),
    ]


def _message(message: Message) -> list[Block]:
    about = f"step {message.call.step} · {message.call.name}" if message.call else message.model
    images = [Prose((f"[{it.media_type}, {len(it.data):,} bytes]", "muted")) for it in message.images]
    body = verbatim(message.text) if message.call else _reply(message.reasoning, message.text, message.calls)
    heading = Heading((message.role, _ROLES[message.role]), about)
    return [heading, *body, *images]


def _reply(reasoning: str, text: str, calls: Sequence[ToolCall]) -> list[Block]:
    blocks: list[Block] = [Prose((reasoning, "muted"), marker=("reasoning  ", "accent"))] if reasoning else []
    blocks += [Prose(line) for line in text.split("\n")] if text else []
    for call in calls:
        blocks += [Prose((f"▸ {call.name}", "secondary")), *verbatim(call.arguments, "json")]
    return blocks
