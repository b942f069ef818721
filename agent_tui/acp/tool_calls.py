"""Our steps as the editor's tool calls."""

import json
from pathlib import Path
from typing import Any

from acp import schema

from agent_tui.extensions.checks.messages import verdict
from agent_tui.util.text import clip, one_line, plain
from agent_tui.util.units import uncovered_line
from agent_tui_sessions.events import Checked, ToolFinished, ToolStarted
from agent_tui_sessions.records import ToolCall

from .content import edits, verbatim

MAX_OUTPUT = 8000
_TOOLS: dict[schema.ToolKind, tuple[str, ...]] = {
    "read": ("read_file", "outline", "command_output"),
    "edit": ("edit_file", "write_file", "apply_patch", "create_tool"),
    "search": ("grep", "glob", "find_symbol", "search_code", "query_knowledge"),
    "execute": ("shell", "git_commit", "sql", "setup", "check"),
    "think": ("update_plan", "delegate"),
    "fetch": ("web_fetch", "web_search", "browse", "net"),
    "switch_mode": ("propose_plan",),
}
_KINDS = {tool: kind for kind, tools in _TOOLS.items() for tool in tools}


def call_id(step: int, parent: int | None = None) -> str:
    """`parent` is the step that started the sub-agent whose step this is."""
    return f"step-{step}" if parent is None else f"step-{parent}.{step}"


def kind_of(tool: str) -> schema.ToolKind:
    return _KINDS.get(tool, "other")


def title_of(tool: str, subject: str, parent: int | None = None) -> str:
    title = one_line(subject if tool == "shell" and subject else f"{tool} {subject}")
    return title if parent is None else f"Sub-agent: {title}"


def announced(call: ToolCall, root: Path, parent: int | None) -> schema.ToolCallStart:
    arguments = _parsed(call.arguments)
    path = arguments.get("path")
    subject = arguments.get("command") or path or ""
    is_file = isinstance(path, str) and kind_of(call.name) in ("read", "edit")
    return schema.ToolCallStart(
        tool_call_id=call_id(call.step, parent),
        title=title_of(call.name, str(subject), parent),
        kind=kind_of(call.name),
        status="pending",
        locations=[schema.ToolCallLocation(path=str(root / str(path)))] if is_file else None,
        raw_input=arguments,
    )


def started(event: ToolStarted, parent: int | None) -> schema.ToolCallProgress:
    title = title_of(event.tool, event.title, parent)
    return schema.ToolCallProgress(
        tool_call_id=call_id(event.step, parent), title=title, status="in_progress"
    )


def running(step: int, output: str) -> schema.ToolCallProgress:
    return schema.ToolCallProgress(tool_call_id=call_id(step), content=verbatim(plain(output)))


def finished(event: ToolFinished, root: Path, parent: int | None) -> schema.ToolCallProgress:
    diffs, locations = edits(event.diff, (change.path for change in event.changes), root)
    remarks = [uncovered_line(what) for what in event.uncovered]
    output = verbatim(plain("\n".join([clip(event.text, MAX_OUTPUT), *remarks])))
    is_ok = event.outcome == "ok" and not event.details.get("exit_code")
    return schema.ToolCallProgress(
        tool_call_id=call_id(event.step, parent),
        title=title_of(event.tool, event.title, parent) if event.ran else None,
        status="completed" if is_ok else "failed",
        content=[*diffs, *output],
        locations=locations or None,
    )


def checked(event: Checked) -> schema.ToolCallStart:
    return schema.ToolCallStart(
        tool_call_id=f"check-{event.seq}",
        title=verdict(event),
        kind="execute",
        status="completed" if event.exit_code == 0 else "failed",
        content=verbatim(plain(clip(event.output, MAX_OUTPUT))),
    )


def _parsed(arguments: str) -> dict[str, Any]:
    """Empty for what the model got wrong, or what JSON cannot carry on to the editor."""
    try:
        value = json.loads(arguments)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
