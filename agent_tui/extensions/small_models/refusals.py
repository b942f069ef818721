"""Calls with which a small model spoils its task, and what it is told to do instead."""

import re

from agent_tui.core.admission import Admitted

from ..checks.changed_tests import is_test_path
from .guardrails import FAILING_TESTS

# With a glob, find or xargs it may be the only practical way to change many files.
_SED_ON_NAMED_FILES = re.compile(r"(?s)\A(?!.*(?:\*\.\w|\bfind\b|\bxargs\b)).*\bsed (?:-\w+ )*-\w*i")
_ABOUT_THE_TESTS = re.compile(
    r"(?i)\b(?:add|write|create|update|change|adjust|rename|remove|delete)\b[^.]{0,40}test"
    r"|test[^.]{0,30}\b(?:wrong|outdated|stale)\b"
)


def refusal(call: Admitted, task: str) -> str | None:
    """Its `sed` patterns often match only in part, which it takes for success. And it bends failing tests."""
    if call.tool.tool_name == "shell" and _SED_ON_NAMED_FILES.search(call.prepared.title):
        return "Do not edit with sed. Change the file with write_file."
    is_write = call.tool.tool_name in ("write_file", "edit_file")
    keeps_tests = FAILING_TESTS.search(task) and not _ABOUT_THE_TESTS.search(task)
    if is_write and keeps_tests and any(is_test_path(need.target) for need in call.prepared.needs):
        return "The tests are right, and must stay as they are. Fix the code that they test."
    return None
