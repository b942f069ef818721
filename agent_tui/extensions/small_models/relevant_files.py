"""Picks the files that a task is about, to show a small model before it has to ask."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files import Files

MAX_TASK = 4000  # characters that are looked at
MAX_TERMS = 8
MAX_WORDS = 60
MAX_FILES_OF_A_TERM = 4  # one that is in more says nothing about where to look
TINY_PROJECT = 12  # files

_PATH = re.compile(r"[\w./\[\]-]*\w\.[A-Za-z]\w*|\b(?:[A-Z][a-z]+file|README|LICENSE|CHANGELOG)\b")
_IDENTIFIER = re.compile(
    r"`([A-Za-z_][\w.]{2,})(?:\(\))?`|\b([A-Za-z_]\w{2,})\(|\b(\w*(?:[a-z]_[a-z]|[a-z][A-Z]|[A-Z]_[A-Z])\w*)"
    r"|\b(?:function|method|class|variable|constant) ([A-Za-z_]\w{2,})"
)
_WORD = re.compile(r"\b[a-z]{4,30}\b")


async def relevant_files(task: str, files: Files) -> list[str]:
    """Those that it names, then those that hold a name in it, then those called by one of its words."""
    task = task[:MAX_TASK]
    found: list[str] = []
    for path in _first(_PATH.findall(task)):
        found += await _called(path, files)
    for name in _first(["".join(groups) for groups in _IDENTIFIER.findall(task)]):
        found += await _holding(name, files)
    found += await _named_after_a_word(task, files)
    everything = await files.glob(".", "*")
    rest = everything.lines if everything.count <= TINY_PROJECT else []
    return list(dict.fromkeys([*found, *(path for path in rest if not path.startswith("."))]))


async def _called(path: str, files: Files) -> list[str]:
    with suppress(SandboxError):
        name = await files.locate(posixpath.join(files.workspace.start, path))
        if await files.kind(name) == "file":
            return [name]
        pattern = posixpath.basename(path) + ("" if "." in path else "*")
        return _if_few([it for it in (await files.glob(".", pattern)).lines if path in it])
    return []


async def _named_after_a_word(task: str, files: Files) -> list[str]:
    words = list(dict.fromkeys(_WORD.findall(task.lower())))[:MAX_WORDS]
    return _if_few((await files.glob(".", f"{{{','.join(words)}}}.*")).lines) if words else []


async def _holding(name: str, files: Files) -> list[str]:
    found = await files.grep(".", rf"\b{re.escape(name)}\b")
    return [] if found.has_more else _if_few([line.partition(":")[0] for line in found.lines])


def _first(terms: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(terms))[:MAX_TERMS]


def _if_few(paths: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(paths))
    return distinct if len(distinct) <= MAX_FILES_OF_A_TERM else []
