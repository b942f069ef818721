"""Turns a call in another agent's shape into a call of one of our tools."""

from collections.abc import Callable
from typing import Any

from agent_tui_sessions.records import ToolCall, WrittenCall

_NAMES = {"run_shell_command": "shell"}


def translate(call: ToolCall, parameters: Callable[[str], dict[str, Any] | None]) -> ToolCall:
    """`parameters` gives a tool's JSON schema, or None if there is no such tool."""
    name = _NAMES.get(call.name)
    if name is None or parameters(call.name) is not None or parameters(name) is None:
        return call
    written = WrittenCall(name=call.name, arguments=call.arguments)
    return call.model_copy(update={"name": name, "written": written})
