"""Classifies failed calls, and holds the hint for each kind of failure."""

import re
from typing import Literal

from agent_tui_sessions.events import ToolFinished

Failure = Literal["bad arguments", "missing program", "denied", "timeout", "failing test"]

HINTS: dict[Failure, str] = {
    "bad arguments": "The arguments are wrong. Look up the schema or --help rather than guess again.",
    "missing program": (
        "A program or module is missing. See how the project runs it (its README, .venv, package scripts), "
        "or use what is installed."
    ),
    "denied": "This is not permitted. Unless you are told how to ask, do without it, or say what you need.",
    "timeout": (
        "It ran out of time. It may be waiting for input or never end by itself: "
        "try a smaller part, or a flag that turns off prompts and watching."
    ),
    "failing test": (
        "A test fails. Start from the first failure, and fix its cause in the code; do not weaken the test."
    ),
}
_TIMED_OUT = "\n[Timed out after "
_NOT_FOUND = 127
_BY_EXIT_CODE: dict[int, Failure] = {124: "timeout", 126: "denied", _NOT_FOUND: "missing program"}
# The first match wins. A test's report may quote any other error, so it comes first.
_PATTERNS: dict[Failure, str] = {
    "failing test": (
        r"^(FAILED|FAIL|--- FAIL|not ok)\b|\b[1-9]\d* (tests? )?(failed|failing|failures?)\b"
        r"|^AssertionError|Tests run: \d+, Failures: [1-9]"
    ),
    "missing program": r": (command )?not found$|No module named |Cannot find (module|package) ",
    "denied": r"Permission denied|Read-only file system|Operation not permitted|\bEACCES\b|\bEROFS\b",
    "bad arguments": r"(?i:^usage: |(unrecognized|unknown|invalid|illegal|no such) (option|argument|flag))",
}


def classify(result: ToolFinished) -> Failure | None:
    if result.outcome == "invalid":
        return "bad arguments"
    if result.outcome == "denied":
        return "denied"
    if result.outcome != "error" or result.tool not in ("shell", "command_output"):
        return None
    if _TIMED_OUT in result.text:
        return "timeout"
    code = result.details.get("exit_code")
    return classify_output(result.text, code) if code else None


def classify_output(output: str, exit_code: int | None) -> Failure | None:
    """Classifies a failed command. No exit code means that it was stopped."""
    if exit_code is None:
        return "timeout"
    by_pattern = (kind for kind, pattern in _PATTERNS.items() if re.search(pattern, output, re.MULTILINE))
    return _BY_EXIT_CODE.get(exit_code) or next(by_pattern, None)


def hint_for_output(output: str, exit_code: int | None) -> str:
    kind = classify_output(output, exit_code)
    return HINTS[kind] if kind else "Fix the cause; do not weaken the check."


def is_explained(result: ToolFinished) -> bool:
    """Whether the result already ends in advice: the schema, a longer timeout, or how to get the program."""
    is_named_missing = result.details.get("exit_code") == _NOT_FOUND and not result.text.endswith("]")
    return result.outcome == "invalid" or _TIMED_OUT in result.text or is_named_missing
