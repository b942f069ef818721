"""What a task plainly still lacks. Small models tend to stop after its first part."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from agent_tui.core.outcome import ran_since_last_change
from agent_tui_sandboxes.files import Files
from agent_tui_sessions.events import Event, ToolFinished

from .relevant_files import MAX_TASK, files_called, files_holding, named_paths

_FAILING_TESTS = re.compile(r"(?is)\A(?=.*(?:\b|py|unit)tests?\b)(?=.*\b(?:fail|pass|red\b|broken))")
_RENAME = re.compile(r"(?i)\b(?:rename|replace)\b")
_OLD_NAME = re.compile(r"""([\w./]{3,})[`'"()]*\s+(?:to|with)\s""")
_PRODUCT = re.compile(r"[A-Z][a-z]+\.js")  # such as Node.js


async def loose_ends(task: str, turn: Sequence[Event], files: Files, has_check: bool) -> list[str]:
    task = task[:MAX_TASK]
    results = [event for event in turn if isinstance(event, ToolFinished)]
    changes = [change for result in results for change in result.changes]
    deleted = [change.path for change in changes if change.kind == "deleted"]
    ends = [f"{path} does not exist." for path in await _missing(task, [it.path for it in changes], files)]
    for name in _replaced_names(task, results, deleted):
        if holders := await files_holding(name, files):
            ends.append(f"`{name}` is still in {', '.join(holders)}.")
    if not (ends or has_check or ran_since_last_change(turn)) and _FAILING_TESTS.search(task):
        ends.append("The tests have not been run since the last change.")
    return ends


async def _missing(task: str, changed: Sequence[str], files: Files) -> list[str]:
    """Only files of a kind that the turn has changed: not `os.path`, nor what a program is to write."""
    kinds = {PurePosixPath(path).suffix for path in changed} - {""}
    return [
        path
        for path in named_paths(task)
        if PurePosixPath(path).suffix in kinds
        and not (_PRODUCT.fullmatch(path) or any(it.endswith(path) for it in changed))
        and not await files_called(path, files)
    ]


def _replaced_names(task: str, results: Sequence[ToolFinished], deleted: Sequence[str]) -> list[str]:
    """The names that the task asks to replace, once a change has begun to."""
    if not _RENAME.search(task):
        return []
    lines = [line for result in results for line in result.diff.splitlines()]
    removed = "\n".join([*deleted, *(line for line in lines if re.match(r"-(?!-- )", line))])
    names = dict.fromkeys(PurePosixPath(name).stem for name in _OLD_NAME.findall(task))
    return [name for name in names if re.search(rf"\b{re.escape(name)}\b", removed)]
