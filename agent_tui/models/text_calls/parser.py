"""Finds the tool calls in a reply's text, and tells them from calls that it only quotes."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from agent_tui_sessions.records import ToolCall

from .formats import CLOSINGS, FORMS, broken_call, calls_in, python_calls, read_value

MAX_QUOTED = 50  # calls that are looked at before the reply is taken to be about calls

_CODE = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,}).*?(?:\n[ \t]*(?P=fence)|\Z)"
    r"|(?P<ticks>`+)[^\n]*?(?P=ticks)|^ {0,3}>[^\n]*",
    re.MULTILINE | re.DOTALL,
)
_ONE_FENCE = re.compile(
    r"```(?P<language>json|xml|tool_code|tool_call|python|)[ \t]*\n(?P<body>.*)\n```", re.DOTALL
)
_IMAGINED_RESULT = re.compile(r"\s*<(?:tool_result|tool_response|function_results)")
_OPENS_A_CALL = re.compile(
    r"""\[?\s*\{\s*["'](?:name|tool)["']\s*:\s*["']([\w.-]+)["']\s*,\s*["'](?:arguments|param)"""
)
_INTENT = re.compile(r"\b(?:I will|I'll|I need to|I am going to|I'm going to|Let me|Let's)\b", re.IGNORECASE)
_EXAMPLE = re.compile(
    r"\b(?:example|format|such as|like (?:this|so)|looks? like|would|show you|quote|explain|illustrate)\b",
    re.IGNORECASE,
)


class Found(NamedTuple):
    """The calls in a reply, and the text before them."""

    prose: str  # what came before the calls. What follows can only be about results not yet seen
    calls: list[ToolCall]


def find_calls(text: str, is_tool: Callable[[str], bool], expected: bool = False) -> Found | None:
    """Finds the tool calls in a reply's text, if any. `expected`: the model was told to write them there."""
    text = text.strip()
    fenced = _ONE_FENCE.fullmatch(text)
    if fenced and "\n```" not in fenced["body"]:
        text = fenced["body"].strip()
        if fenced["language"] == "python" and not text.startswith(("{", "[")):
            return None  # source code, in which `grep(pattern=...)` is an ordinary call
    return (
        _bare(text, is_tool)
        or _tagged(text, expected)
        or _announced(text, is_tool)
        or _announced_in_fence(text, is_tool)
    )


def _tagged(text: str, expected: bool) -> Found | None:
    for start in _openings(text):
        calls, end = _run_of_calls(text, start)
        before, after = text[:start], text[end:]
        is_last = not after.strip() or _IMAGINED_RESULT.match(after)
        is_own_block = (not before or before.endswith("\n")) and after.startswith("\n")
        if not (is_last or (is_own_block and (expected or not before))):
            continue
        if expected or not _introduces_example(before):
            return Found(before.rstrip(), calls)
    return None


def _openings(text: str) -> Iterator[int]:
    """Where calls begin, outside code spans, code blocks and block quotes."""
    starts = sorted({found.start() for opening, _ in FORMS for found in opening.finditer(text)})
    quoted = [found.span() for found in _CODE.finditer(text)] if starts else []
    for start in starts[:MAX_QUOTED]:
        if not any(first <= start < last for first, last in quoted):
            yield start


def _run_of_calls(text: str, position: int) -> tuple[list[ToolCall], int]:
    calls: list[ToolCall] = []
    while True:
        start = len(text) - len(text[position:].lstrip())
        form = next(((found, read) for opening, read in FORMS if (found := opening.match(text, start))), None)
        if form is None:
            return calls, position
        more, end = form[1](text, form[0])
        calls += more
        closings = CLOSINGS.match(text, end)
        position = closings.end() if closings else end


def _bare(text: str, is_tool: Callable[[str], bool]) -> Found | None:
    """Parses a reply that is nothing but untagged calls. They count only if each names a real tool."""
    calls = _bare_objects(text) if text.startswith(("{", "[")) else []
    if not calls and re.match(r"\[?\w+\(", text):
        calls = python_calls(text)
    if not calls and _OPENS_A_CALL.match(text) and not _has_prose_after(text):
        calls = [broken_call(text)]
    return Found("", calls) if calls and all(is_tool(call.name) for call in calls) else None


def _bare_objects(text: str) -> list[ToolCall]:
    calls: list[ToolCall] = []
    while text:
        try:
            value, end = read_value(text, 0)
        except ValueError:
            return []
        if not (more := calls_in(value, wrapped_only=True)):
            return []
        calls += more
        text = text[end:].removeprefix(";").lstrip().removeprefix("</tool_call>").lstrip()
    return calls


def _has_prose_after(text: str) -> bool:
    try:
        return bool(re.search(r"\w", text[read_value(text, 0)[1] :]))
    except ValueError:
        return False


def _announced(text: str, is_tool: Callable[[str], bool]) -> Found | None:
    """Finds an unfenced call that ends the reply, after words such as "I will run the tests"."""
    start = re.search(r"\n(?=[{\[])", text)
    before = text[: start.start()] if start else ""
    if not _INTENT.search(before) or _introduces_example(before) or re.search("```|~~~", before):
        return None
    found = _bare(text[len(before) :].strip(), is_tool)
    return Found(before.rstrip(), found.calls) if found else None


def _announced_in_fence(text: str, is_tool: Callable[[str], bool]) -> Found | None:
    """Like `_announced`, for a call in a code block.

    Calls are also quoted that way, so the line before it must announce it.
    """
    before, fence, block = text.partition("\n```")
    last_line = before.rstrip().rpartition("\n")[2]
    if not (_ONE_FENCE.fullmatch(fence.strip() + block) and _INTENT.search(last_line)) or _EXAMPLE.search(
        last_line
    ):
        return None
    found = find_calls(fence + block, is_tool)
    return Found(before.rstrip(), found.calls) if found else None


def _introduces_example(before: str) -> bool:
    last_line = before.rstrip().rpartition("\n")[2]
    return last_line.endswith(":") and bool(_EXAMPLE.search(last_line))
