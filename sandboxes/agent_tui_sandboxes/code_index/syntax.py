"""Finds the syntax errors that an edit has introduced.

A grammar also rejects some valid code. So errors that the file had before are not reported, nor are those
next to a C macro, and Python is checked by Python's own compiler.
"""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator

from ..files.diffs import line_changes
from ..files.pages import clip_line
from .extraction import SyntaxIssue, parse
from .sources import Source

_MAX_ISSUES = 200
_EDITED = "<edited>"
# The project's Python may be newer than ours, and than the grammar.
_NEWER_PYTHON = re.compile(
    r"^\s*(?:type \w+.*=|(?:async )?def \w+\[|class \w+\[|except\*? [\w.]+,|lazy (?:import|from) )"
    r"""|\b(?:r?t|tr)["']"""
)
_DEPENDS_ON_PLACE = re.compile(r"__future__|^global ", re.MULTILINE)
_FORMAT_STRING = re.compile(r"""\b(?i:r?f|fr)["'].*\{""")
# A macro's name, a compiler extension, a directive, or a macro that expands to a loop.
_MACRO = re.compile(
    r"\b(?!NULL\b)(?:\w+_)?[A-Z][A-Z0-9_]{2,}\b|\b_\w+|\bva_arg\b|^\s*#\s*(?:if|el|endif|define)|\\$|for_?each",
    re.MULTILINE,
)
_UNFINISHED = re.compile(r"(?:=|\s[-+*/%<>&|]+)\s*;|^\s+[\w:<>*& .\[\]-]+ = .*[\w)\]]$")
_NO_SEMICOLON = re.compile(r"[^;{},]$|[\w)] *\}$|^\s*\}$")
_CLASS = re.compile(rb"^class \w+\s*\{", re.M)  # which the grammar of C takes for a function
_C_PROSE = re.compile(r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"|'(?:\\.[^'\n]{0,8}|[^'\\\n])'""")
# Files with these are not written in the language that their name gives.
_DIALECT = re.compile(
    rb"@flow\b|\{%-? *(?:if|for|block|raw)\b|\{\{ *cookiecutter|^@(?:interface|protocol)\b", re.M
)


def new_syntax_issues(
    old: Source | None, new: Source, find: Callable[[Source], list[SyntaxIssue] | None]
) -> list[SyntaxIssue]:
    """The errors in `new` that `old` did not have. `find` runs `syntax_issues` in the parser pool."""
    if old and (excerpt := _python_excerpt(old, new)) and find(excerpt) == []:
        return []
    found = find(new)
    before = find(old) if found and old else []
    if not found or before is None:
        return []
    if old is None or not before:
        return found
    # Errors hide and displace one another, so in a file that had some, only the changed lines count.
    changed = _changed_lines(old, new)
    known = Counter(issue.message for issue in before)
    touched = []
    for issue in found:
        if any(issue.line - 1 <= line <= issue.last + 1 for line in changed):
            touched.append(issue)
        else:
            known[issue.message] -= 1
    fresh = []
    for issue in touched:
        known[issue.message] -= 1
        if known[issue.message] < 0:
            fresh.append(issue)
    return fresh


def _python_excerpt(old: Source, new: Source) -> Source | None:
    """The definitions that an edit touched. If they compile, the rest of the file need not be compiled."""
    lines = new.lines()
    changes = line_changes(old.lines(), lines) if new.language == old.language == "python" else []
    if not changes:
        return None
    edited = range(changes[0].new_start, changes[-1].new_end)
    part = _definitions_around(lines, edited, range(len(lines)), "")
    head = tail = ""
    outer = (line for line in reversed(lines[part.start : edited.start]) if line[:1].isalpha())
    if next(outer, "").startswith("class "):
        methods = _definitions_around(lines, edited, part, "    ")
        if methods.start > part.start:
            part, head, tail = methods, "class _:\n", "\n    pass" if methods.stop < part.stop else ""
    before, text = "\n".join(lines[: part.start]), "\n".join(lines[part.start : part.stop])
    is_in_string = before.count('"""') % 2 or before.count("'''") % 2
    if is_in_string or _DEPENDS_ON_PLACE.search(text) or len(part) == len(lines):
        return None
    return Source("python", f"{head}{text}{tail}".encode())


def _definitions_around(lines: list[str], edited: range, within: range, indent: str) -> range:
    """The range of lines that covers the whole definitions which an edit touched."""
    openings = tuple(indent + word for word in ("def ", "async def ", "class ", "@"))

    def is_start(at: int) -> bool:
        return lines[at].startswith(openings) and not lines[at - 1]

    start = next(filter(is_start, range(edited.start - 1, within.start, -1)), within.start)
    return range(start, next(filter(is_start, range(edited.stop, within.stop)), within.stop))


def syntax_issues(language: str, text: bytes) -> list[SyntaxIssue]:
    found = _python_issues(text) if language == "python" else list(_tree_issues(language, text))
    if not found or _DIALECT.search(text):
        return []
    return _not_caused_by_macros(language, text, found) if language in ("c", "cpp") else found


def _python_issues(text: bytes) -> list[SyntaxIssue]:
    lines = [*text.decode().split("\n"), ""]
    warnings.filterwarnings("ignore", module=_EDITED)
    try:
        # Only the compiler finds a stray `return` or a repeated parameter.
        compile(text.decode(), _EDITED, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        at = min(error.lineno or 1, len(lines))
        may_be_newer = _NEWER_PYTHON.search(lines[at - 1]) or _FORMAT_STRING.search(lines[at - 1])
        if isinstance(error, IndentationError) or not (may_be_newer or "f-string" in error.msg):
            return [SyntaxIssue(at, at, re.sub(r" \(detected at line \d+\)| on line \d+", "", error.msg))]
        return [it for it in _tree_issues("python", text) if not _NEWER_PYTHON.search(lines[it.line - 1])]
    except (ValueError, RecursionError, MemoryError):
        pass
    return []


def _not_caused_by_macros(language: str, text: bytes, found: list[SyntaxIssue]) -> list[SyntaxIssue]:
    """Drops the errors that a macro could explain. Unbalanced brackets hardly ever come from one."""
    if language == "cpp" and not _CLASS.search(text) and not any(_tree_issues("c", text)):
        return []  # a header of plain C, in which `new` or `class` is a name
    code = _C_PROSE.sub(
        lambda match: "0" if match[0][0] != "/" else "\n" * match[0].count("\n"), text.decode()
    )
    if any(code.count(left) != code.count(right) for left, right in ("()", "[]", "{}")):
        return found
    lines = code.split("\n")
    return [issue for issue in found if _is_simple_mistake(issue, lines)]


def _is_simple_mistake(issue: SyntaxIssue, lines: list[str]) -> bool:
    """Whether the error is a missing semicolon or operand, with no macro nearby to explain it."""
    line = lines[issue.line - 1].rstrip()
    if _MACRO.search("\n".join(lines[max(0, issue.line - 2) : issue.last + 1])):
        return False
    if issue.message == "missing ;":
        return bool(_NO_SEMICOLON.search(line))
    return bool(_UNFINISHED.search(line))


def _tree_issues(language: str, text: bytes) -> Iterator[SyntaxIssue]:
    """The innermost errors, in the order of the file."""
    root = parse(language, text).root_node
    waiting = [root] if root.has_error else []
    count = 0
    while waiting and count < _MAX_ISSUES:
        node = waiting.pop()
        if inner := [child for child in node.children if child.has_error]:
            waiting += reversed(inner)
            continue
        count += 1
        start = text[node.start_byte : node.end_byte].partition(b"\n")[0].decode(errors="replace")
        message = (
            f"missing {node.type}" if node.is_missing else f"cannot parse `{clip_line(start, width=40)}`"
        )
        yield SyntaxIssue(node.start_point[0] + 1, node.end_point[0] + 1, message)


def _changed_lines(old: Source, new: Source) -> set[int]:
    return {
        line + 1
        for _, _, first, end in line_changes(old.lines(), new.lines())
        for line in range(first, max(end, first + 1))
    }
