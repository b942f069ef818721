"""What a task plainly still lacks. Small models tend to stop after its first part."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from agent_tui.core.outcome import ran_since_last_change
from agent_tui.util.text import one_line
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sessions.events import Event, ToolFinished

from .task_files import files_called, files_holding, imported_names, named_paths

Changes = Mapping[str, str]  # path: added, modified or deleted

FAILING_TESTS = re.compile(r"(?is)\A(?=.*(?:\b|py|unit)tests?\b)(?=.*\b(?:fail|pass|red\b|broken))")
_RENAME = re.compile(r"(?i)\b(?:rename|replace)\b")
_OLD_AND_NEW = re.compile(r"""([\w./]{3,})[`'"()]*\s+(?:to|with)\s+[`'"]?([\w./]*\w)""")
_PRODUCT = re.compile(r"[A-Z][a-z]+\.js")  # such as Node.js


async def loose_ends(task: str, turn: Sequence[Event], files: Files, has_check: bool) -> list[str]:
    results = [event for event in turn if isinstance(event, ToolFinished)]
    changes = {change.path: change.kind for result in results for change in result.changes}
    ends = [f"{path} does not exist." for path in await _missing(task, changes, files)]
    ends += await _left_of_a_rename(task, results, changes, files)
    ends += await _broken_imports(results, changes, files)
    last_changes = {change.path: result for result in results for change in result.changes}
    ends += [f"{path} has a syntax error." for path, it in last_changes.items() if _breaks_syntax(it)]
    if not (ends or has_check or ran_since_last_change(turn)) and FAILING_TESTS.search(task):
        ends.append("The tests have not been run since the last change.")
    return ends


async def _missing(task: str, changes: Changes, files: Files) -> list[str]:
    """Only files of a kind that the turn has changed: not `os.path`, nor what a program is to write."""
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
    """An old name counts once a change has begun to replace it."""
    deleted = [path for path, kind in changes.items() if kind == "deleted"]
    removed = "\n".join([*deleted, *_diff_lines(results, "-")])
    ends = []
    for old, new in dict.fromkeys(_OLD_AND_NEW.findall(task)) if _RENAME.search(task) else ():
        if changes.get(new) == "added" and await files.kind(old) == "file":
            ends.append(f"{old} still exists.")
        name = PurePosixPath(old).stem
        word = rf"\b{re.escape(name)}\b"
        for path in await files_holding(name, files) if re.search(word, removed) else ():
            line = (await files.grep(path, word)).lines[0].split(":", 2)[-1]
            ends.append(f"{path} still has the old name: `{one_line(line.strip(), 80)}`.")
    return ends


async def _broken_imports(results: Sequence[ToolFinished], changes: Changes, files: Files) -> list[str]:
    """New imports from the project itself that no file or folder answers to."""
    added = "".join(f"{line}\n" for line in _diff_lines(results, "+"))
    ends = []
    for name in imported_names(added):
        first, *rest = re.split(r"[./]", name)
        is_own = rest and (not first or await files.kind(first) == "folder")
        if is_own and not (await files.glob(".", f"{{{rest[-1]}.*,**/{rest[-1]}/**}}")).count:
            users = await files_holding(name.lstrip("./"), files)
            ends += [f"{path} imports {name}, which does not exist." for path in users if path in changes]
    return ends


def _breaks_syntax(result: ToolFinished) -> bool:
    return result.tool != "shell" and "finds a syntax error" in result.text


def _diff_lines(results: Sequence[ToolFinished], sign: str) -> list[str]:
    lines = (line for result in results for line in result.diff.splitlines())
    return [line[1:] for line in lines if line.startswith(sign) and not line.startswith(f"{sign * 3} ")]
