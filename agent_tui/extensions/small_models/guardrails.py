"""Guardrails for small models: refuses harmful calls, withholds tools, and finds unfinished work."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from agent_tui.core.changes.report import NO_EFFECT
from agent_tui.core.extension import PreparedCall
from agent_tui.core.outcome import changes_files, ran_since_last_change
from agent_tui.util.text import one_line
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sessions.events import Event, Note, ToolFinished, UserMessage
from agent_tui_tools.base import FileTool

from ..checks.changed_tests import is_test_path
from .task_files import FILES, files_called, files_holding, imported_names, named_paths

Changes = Mapping[str, str]  # path: added, modified or deleted
FAILING_TESTS = re.compile(r"(?is)\A(?=.*(?:\b|py|unit)tests?\b)(?=.*\b(?:fail|pass|red\b|broken))")
_RENAME = re.compile(r"(?i)\b(?:rename|replace)\b")
_OLD_AND_NEW = re.compile(r"""([\w./]{3,})[`'"()]*\s+(?:to|with)\s+[`'"]?([\w./]*\w)""")
_PRODUCT = re.compile(r"[A-Z][a-z]+\.js")  # such as Node.js
LONG_FILE = 60  # lines
MAX_FAILURES = 6  # failed calls and writes that changed nothing, in one turn
# With a glob, find or xargs it may be the only practical way to change many files.
_SED_ON_NAMED_FILES = re.compile(r"(?s)\A(?!.*(?:\*\.\w|\bfind\b|\bxargs\b)).*\bsed (?:-\w+ )*-\w*i")
_ABOUT_THE_TESTS = re.compile(
    r"(?i)\b(?:add|write|create|update|change|adjust|rename|remove|delete)\b[^.]{0,40}test"
    r"|test[^.]{0,30}\b(?:wrong|outdated|stale)\b"
)


async def unfinished_work(task: str, turn: Sequence[Event], files: Files, has_check: bool) -> list[str]:
    """Sentences on what the turn has left undone, such as half a rename or a broken import."""
    results = [event for event in turn if isinstance(event, ToolFinished)]
    changes = {change.path: change.kind for result in results for change in result.changes}
    problems = [f"{path} does not exist." for path in await _missing(task, changes, files)]
    problems += await _left_of_a_rename(task, results, changes, files)
    problems += await _broken_imports(results, changes, files)
    last_changes = {change.path: result for result in results for change in result.changes}
    problems += [f"{path} has a syntax error." for path, it in last_changes.items() if _breaks_syntax(it)]
    if not (problems or has_check or ran_since_last_change(turn)) and FAILING_TESTS.search(task):
        problems.append("The tests have not been run since the last change.")
    return problems


async def _missing(task: str, changes: Changes, files: Files) -> list[str]:
    """Files that the task names but that do not exist.

    Only those with the suffix of a changed file count, which rules out `os.path` and a program's output.
    """
    kinds = {PurePosixPath(path).suffix for path in changes} - {""}
    return [
        path
        for path in named_paths(task)
        if PurePosixPath(path).suffix in kinds
        and not (_PRODUCT.fullmatch(path) or any(it.endswith(path) for it in changes))
        and not await files_called(path, files)
    ]


async def _left_of_a_rename(
    task: str, results: Sequence[ToolFinished], changes: Changes, files: Files
) -> list[str]:
    """Where the old name of a rename remains, once a change has begun to replace it."""
    deleted = [path for path, kind in changes.items() if kind == "deleted"]
    removed = "\n".join([*deleted, *_diff_lines(results, "-")])
    problems = []
    for old, new in dict.fromkeys(_OLD_AND_NEW.findall(task)) if _RENAME.search(task) else ():
        if changes.get(new) == "added" and await files.kind(old) == "file":
            problems.append(f"{old} still exists.")
        name = PurePosixPath(old).stem
        word = rf"\b{re.escape(name)}\b"
        for path in await files_holding(name, files) if re.search(word, removed) else ():
            line = (await files.grep(path, word)).lines[0].split(":", 2)[-1]
            problems.append(f"{path} still has the old name: `{one_line(line.strip(), 80)}`.")
    return problems


async def _broken_imports(results: Sequence[ToolFinished], changes: Changes, files: Files) -> list[str]:
    """New imports from the project itself that match no file or folder."""
    added = "".join(f"{line}\n" for line in _diff_lines(results, "+"))
    problems = []
    for name in imported_names(added):
        first, *rest = re.split(r"[./]", name)
        is_own = rest and (not first or await files.kind(first) == "folder")
        if is_own and not (await files.glob(".", f"{{{rest[-1]}.*,**/{rest[-1]}/**}}")).count:
            users = await files_holding(name.lstrip("./"), files)
            problems += [f"{path} imports {name}, which does not exist." for path in users if path in changes]
    return problems


def _breaks_syntax(result: ToolFinished) -> bool:
    return result.tool != "shell" and "finds a syntax error" in result.text


def _diff_lines(results: Sequence[ToolFinished], sign: str) -> list[str]:
    lines = (line for result in results for line in result.diff.splitlines())
    return [line[1:] for line in lines if line.startswith(sign) and not line.startswith(f"{sign * 3} ")]


def is_stuck(turn: Sequence[Event]) -> bool:
    """Whether to withhold every tool. A stuck model would vary one wrong idea until a limit stops it."""
    results = [event for event in turn if isinstance(event, ToolFinished)]
    failures = [it for it in results if it.outcome != "ok" or (it.tool == "write_file" and not it.changes)]
    return len(failures) >= MAX_FAILURES


def withheld_tools(events: Sequence[Event]) -> set[str]:
    """The tools to hide from the model's next request.

    These are the ones that made no progress, and `edit_file` until a long file needs it, since `write_file`
    works better.
    """
    withheld = _unproductive_tools(events)
    return withheld if any(map(_shows_long_file, events)) else withheld | {"edit_file"}


def _unproductive_tools(events: Sequence[Event]) -> set[str]:
    """The tools that only repeated a result, or changed nothing, since the last step that made progress."""
    tools: set[str] = set()
    known: set[tuple[str, str, str]] = set()
    for event in events:
        if isinstance(event, UserMessage) or (isinstance(event, ToolFinished) and changes_files(event)):
            tools, known = set(), set()
        elif isinstance(event, ToolFinished):
            # It will try one search after another that finds nothing.
            key = event.tool, "" if event.tool == "grep" else event.title, event.text.partition("\n[")[0]
            had_no_effect = NO_EFFECT in event.text or (event.tool == "shell" and not event.ran)
            tools = tools | {event.tool} if had_no_effect or key in known else set()
            known.add(key)
    return tools


def _shows_long_file(event: Event) -> bool:
    if isinstance(event, Note) and event.topic == FILES:
        return any(file.count("\n") > LONG_FILE for file in event.text.split("</file>"))
    if isinstance(event, ToolFinished) and event.tool == "read_file":
        return bool(event.details.get("lines", 0) > LONG_FILE)
    return False


def refusal(call: PreparedCall, task: str) -> str | None:
    """Why a call is refused, if it is.

    Small models take a partial `sed` match for success, and edit failing tests in place of the code.
    """
    if call.tool.tool_name == "shell" and _SED_ON_NAMED_FILES.search(call.prepared.title):
        return "Do not edit with sed. Change the file with write_file."
    is_write = isinstance(call.tool, FileTool)
    keeps_tests = FAILING_TESTS.search(task) and not _ABOUT_THE_TESTS.search(task)
    if is_write and keeps_tests and any(is_test_path(need.target) for need in call.prepared.needs):
        return "The tests are right, and must stay as they are. Fix the code that they test."
    return None
