"""Picks the files that a task is about, to show a small model before it has to ask."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.handle import Files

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
_IMPORT = re.compile(
    r"""(?:\b(?:from|import|include) |\brequire\()["']?([\w./-]*?\w)(?:\.[cm]?[jt]sx?|\.h)?(?![\w./-])"""
)
_TESTS = re.compile(r"(?i)(?:\b|py|unit)tests?\b")
_WORD = re.compile(r"\b[a-z]{4,30}\b")


async def relevant_files(task: str, files: Files) -> list[str]:
    """Likeliest first: those that it names, that hold a name in it, or that one of its words names."""
    task = task[:MAX_TASK]
    found = await named_files(task, files)
    for name in _first(["".join(groups) for groups in _IDENTIFIER.findall(task)]):
        found += await files_holding(name, files)
    found += await _with_stems(_WORD.findall(task.lower()), files)
    if _TESTS.search(task):
        found += _if_few((await files.glob(".", "{test_*,*_test.*,*.test.*,*.spec.*}")).lines)
    everything = await files.glob(".", "*")
    rest = everything.lines if everything.count <= TINY_PROJECT else []
    found += [path for path in rest if not path.startswith(".")]
    if not found:
        longest = sorted(dict.fromkeys(_WORD.findall(task.lower())), key=len, reverse=True)
        found = [path for word in _first(longest) for path in await files_holding(word, files)]
    return list(dict.fromkeys(found))


def named_paths(text: str) -> list[str]:
    return _first(_PATH.findall(text))


async def named_files(text: str, files: Files) -> list[str]:
    found = []
    for path in named_paths(text):
        with suppress(SandboxError):  # such as one outside the workspace
            found += _if_few(await files_called(path, files))
    return found


def imported_names(source: str) -> list[str]:
    return list(dict.fromkeys(_IMPORT.findall(source)))[:MAX_WORDS]


async def imported_files(source: str, files: Files) -> list[str]:
    return await _with_stems([re.split(r"[./]", name)[-1] for name in imported_names(source)], files)


async def files_called(path: str, files: Files) -> list[str]:
    name = await files.locate(posixpath.join(files.workspace.start, path))
    if await files.kind(name):
        return [name]
    pattern = posixpath.basename(path) + ("" if "." in path else "*")
    return [it for it in (await files.glob(".", pattern)).lines if path in it]


async def files_holding(name: str, files: Files) -> list[str]:
    found = await files.grep(".", rf"\b{re.escape(name)}\b")
    return [] if found.has_more else _if_few([line.partition(":")[0] for line in found.lines])


async def _with_stems(stems: Sequence[str], files: Files) -> list[str]:
    alternatives = ",".join(list(dict.fromkeys(stems))[:MAX_WORDS])
    return _if_few((await files.glob(".", f"{{{alternatives}}}.*")).lines) if stems else []


def _first(terms: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(terms))[:MAX_TERMS]


def _if_few(paths: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(paths))
    return distinct if len(distinct) <= MAX_FILES_OF_A_TERM else []
