"""Finds the syntax errors that an edit has brought in.

A grammar also rejects some valid code. So an error that the file had before is not reported, nor is one next
to a C macro, and Python's own parser has the last word on Python.
"""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from tree_sitter import Node

from ..paging import around
from .facts import Flaw
from .grammars import parse
from .sources import Source

_MAX_FLAWS = 200
_EDITED = "<edited>"
# The project's Python may be newer than ours.
_NEWER_PYTHON = re.compile(
    r"""^\s*(?:type \w+.*=|(?:async )?def \w+\[|class \w+\[|except\*? [\w.]+,|lazy (?:import|from) )"""
    r"""|\b(?i:r?[ft]|[ft]r)["'].*\{|\bt["']"""
)
_MACRO = re.compile(
    r"\b(?!NULL\b)[A-Z][A-Z0-9_]{2,}\b|\b_\w+|^\s*#\s*(?:if|el|endif|define)|\\$", re.MULTILINE
)
# Files with these are not written in the language that their name gives.
_DIALECT = re.compile(
    rb"@flow\b|\{%-? *(?:if|for|block|raw)\b|\{\{ *cookiecutter|^@(?:interface|protocol)\b", re.M
)


def new_flaws(old: Source | None, new: Source, find: Callable[[Source], list[Flaw] | None]) -> list[Flaw]:
    """`find` runs `flaws` in a safe place."""
    found = find(new)
    before = find(old) if found and old else []
    if not found or before is None:
        return []
    if old is None or not before:
        return found
    # Errors hide and displace one another, so in a file that had some, only the changed lines count.
    changed = _changed_lines(old, new)
    known = Counter(flaw.message for flaw in before)
    touched = []
    for flaw in found:
        if any(flaw.line - 1 <= line <= flaw.last + 1 for line in changed):
            touched.append(flaw)
        else:
            known[flaw.message] -= 1
    fresh = []
    for flaw in touched:
        known[flaw.message] -= 1
        if known[flaw.message] < 0:
            fresh.append(flaw)
    return fresh


def flaws(language: str, text: bytes) -> list[Flaw]:
    found = _python_flaws(text.decode()) if language == "python" else None
    if found is None:
        found = list(_tree_flaws(parse(language, text).root_node, text))
    if found and _DIALECT.search(text):
        return []
    if found and language in ("c", "cpp"):
        lines = text.decode().split("\n")
        found = [it for it in found if not _MACRO.search("\n".join(lines[max(0, it.line - 2) : it.line]))]
    return found


def _python_flaws(text: str) -> list[Flaw] | None:
    """None where our Python cannot tell."""
    warnings.filterwarnings("ignore", module=_EDITED)
    try:
        ast.parse(text, _EDITED)
    except SyntaxError as error:
        line = error.lineno or 1
        if "f-string" in error.msg or _NEWER_PYTHON.search("".join(text.split("\n")[line - 1 : line])):
            return None
        return [Flaw(line, line, re.sub(r" \(detected at line \d+\)| on line \d+", "", error.msg))]
    except (ValueError, RecursionError, MemoryError):
        return None
    return []


def _tree_flaws(root: Node, text: bytes) -> Iterator[Flaw]:
    """The innermost errors, in the order of the file."""
    waiting = [root] if root.has_error else []
    count = 0
    while waiting and count < _MAX_FLAWS:
        node = waiting.pop()
        if inner := [child for child in node.children if child.has_error]:
            waiting += reversed(inner)
            continue
        count += 1
        start = text[node.start_byte : node.end_byte].partition(b"\n")[0].decode(errors="replace")
        message = f"missing {node.type}" if node.is_missing else f"cannot parse `{around(start, width=40)}`"
        yield Flaw(node.start_point[0] + 1, node.end_point[0] + 1, message)


def _changed_lines(old: Source, new: Source) -> set[int]:
    changes = SequenceMatcher(None, old.lines(), new.lines()).get_opcodes()
    return {
        line + 1
        for kind, _, _, first, end in changes
        if kind != "equal"
        for line in range(first, max(end, first + 1))
    }
