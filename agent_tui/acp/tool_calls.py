"""Converts our steps, text and diffs into the editor's tool calls and content blocks."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp import schema

from agent_tui.core.event_text import check_verdict, step_result
from agent_tui.extensions.catalog import display_of
from agent_tui.util.text import clip, one_line, plain, visible
from agent_tui.util.units import uncovered_line
from agent_tui_sandboxes.files.diffs import split_lines
from agent_tui_sessions.events import ApprovalRequested, Checked, ToolFinished, ToolStarted
from agent_tui_sessions.records import ToolCall

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
_RANGES = re.compile(r"@@ -\d+,(\d+) \+(\d+),(\d+) @@")
_NO_FILE = "/dev/null"
MAX_OUTPUT = 8000
# Approval requests that come from no tool.
_REQUEST_KINDS: dict[str, schema.ToolKind] = {"setup": "execute", "check": "execute", "net": "fetch"}


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def markdown(text: str) -> list[Content]:
    return [schema.ContentToolCallContent(content=text_block(text))] if text else []


def verbatim(text: str) -> list[Content]:
    """Wraps text in a code block, so that the editor's Markdown shows no links and fetches no images."""
    return markdown(fenced(text) if text.strip() else "")


def fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    body = text.removesuffix("\n")
    return f"{fence}\n{body}\n{fence}"


@dataclass
class _Hunk:
    name: str
    is_new_file: bool
    line: int
    lines_left: int  # of both sides together
    old: str = ""
    new: str = ""
    mark: str = ""  # of the last line

    def add(self, line: str) -> None:
        if line.startswith("\\ No newline"):
            self.old = self.old if self.mark == "+" else self.old.removesuffix("\n")
            self.new = self.new if self.mark == "-" else self.new.removesuffix("\n")
            return
        self.mark = line[0]
        self.old += "" if self.mark == "+" else line[1:]
        self.new += "" if self.mark == "-" else line[1:]
        self.lines_left -= 1 if self.mark in "+-" else 2


def edits(diff: str, paths: Iterable[str], root: Path) -> tuple[list[Content], list[schema.ToolCallLocation]]:
    """Each hunk's old and new text, and its location. Read from the logged diff, which is redacted."""
    # A diff's header drops the leading slash of a path in an added folder.
    places = {path.lstrip("/"): str(root / path) for path in paths}
    content: list[Content] = []
    lines: dict[str, int | None] = {}
    for hunk in _hunks(diff):
        path = places.get(hunk.name, str(root / hunk.name))
        old = None if hunk.is_new_file else hunk.old
        content.append(schema.FileEditToolCallContent(path=path, old_text=old, new_text=hunk.new))
        lines.setdefault(path, hunk.line)
    for path in places.values():
        lines.setdefault(path, None)
    return content, [schema.ToolCallLocation(path=path, line=line) for path, line in lines.items()]


def diff_notes(diff: str) -> list[Content]:
    """The diff's notes, such as that a file is moved or deleted."""
    return verbatim(visible("\n".join(re.findall(r"(?m)^\\ (?!No newline)(.*)", diff))))


def _hunks(diff: str) -> list[_Hunk]:
    hunks: list[_Hunk] = []
    source = target = ""
    for line in split_lines(diff):
        if ranges := _RANGES.match(line):
            old_count, start, new_count = map(int, ranges.groups())
            name = (source if target == _NO_FILE else target)[2:]
            hunks.append(_Hunk(name, source == _NO_FILE, max(start, 1), old_count + new_count))
        elif line.startswith("\\ ") and not line.startswith("\\ No newline"):
            continue  # a remark, such as that the rest is not shown
        elif hunks and (hunks[-1].lines_left > 0 or line.startswith("\\")):
            hunks[-1].add(line)
        elif line.startswith("--- "):
            source = line[4:-1]
        elif line.startswith("+++ "):
            target = line[4:-1]
    return hunks


def call_id(step: int, parent: int | None = None) -> str:
    """The id by which the editor knows a step. For a sub-agent's step, `parent` is the delegating step."""
    return f"step-{step}" if parent is None else f"step-{parent}.{step}"


def is_standalone(request: ApprovalRequested) -> bool:
    """Whether the request belongs to no call of the model, and so needs a tool call of its own."""
    return request.kind in ("network", "setup", "check")


def request_id(request_seq: int) -> str:
    return f"request-{request_seq}"


def kind_of(tool: str) -> schema.ToolKind:
    return _REQUEST_KINDS.get(tool) or display_of(tool).kind


def title_of(tool: str, subject: str, parent: int | None = None) -> str:
    title = one_line(subject if tool == "shell" and subject else f"{tool} {subject}")
    return title if parent is None else f"Sub-agent: {title}"


def announced(call: ToolCall, root: Path, parent: int | None) -> schema.ToolCallStart:
    """The update that shows a call which the model has made, but which has not started yet."""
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
    diff_notes = [uncovered_line(what) for what in event.uncovered]
    output = verbatim(plain("\n".join([clip(event.text, MAX_OUTPUT), *diff_notes])))
    is_ok = step_result(event) == "ok"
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
        title=check_verdict(event),
        kind="execute",
        status="completed" if event.exit_code == 0 else "failed",
        content=verbatim(plain(clip(event.output, MAX_OUTPUT))),
    )


def _parsed(arguments: str) -> dict[str, Any]:
    """The arguments as an object. Empty if they are malformed or cannot be sent as JSON."""
    try:
        value = json.loads(arguments)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
