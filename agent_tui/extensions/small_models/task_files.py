"""Picks the files that a task is about, and shows them to a small model before it asks."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress

from agent_tui.core.extension import Parts
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sandboxes.files.pages import Page
from agent_tui_sandboxes.needs import Need
from agent_tui_sessions.events import Note

MAX_TASK = 4000  # characters that are looked at
MAX_TERMS = 8
MAX_WORDS = 60
MAX_FILES_OF_A_TERM = 4  # a term that occurs in more files does not tell where to look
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
FILES = "files"  # the topic of the note that shows them
MAX_CHARACTERS = 8000  # of all files together
MAX_LINES = 400


async def relevant_files(task: str, files: Files) -> list[str]:
    """The files that a task names, that contain a name in it, or that match its words. Likeliest first."""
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


class FilePreview:
    """Sends the model whole files that it has not seen, if the rules let it read them without asking."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    async def show(self, paths: Sequence[str]) -> None:
        """Sends the model these files and those that they import, up to `MAX_CHARACTERS` in all."""
        if not self._may_show():
            return
        pages = await self._pages(paths)
        source = "".join(f"{line}\n" for page in pages.values() for line in page.lines)
        pages |= await self._pages(await imported_files(source, self._parts.tool_env.files))
        blocks, seen, characters_left = [], {}, MAX_CHARACTERS
        for path, page in pages.items():
            text = "\n".join(page.lines)
            is_known = self._parts.journal.state.seen.get(path) == page.fingerprint
            if text.strip() and len(text) <= characters_left and not is_known:
                characters_left -= len(text)
                blocks.append(f'<file path="{path}">\n{text}\n</file>')
                seen[path] = page.fingerprint or ""
        if blocks:
            text = "\n".join(["Files of the project, as they are now:", *blocks])
            self._parts.inbox.notes.append(
                Note(topic=FILES, text=self._parts.tool_env.redactor.redact(text), seen=seen)
            )

    def _may_show(self) -> bool:
        """Whether files may be sent unasked. Not if a hook guards `read_file`: it must see each read."""
        hooks = self._parts.config.settings.hooks
        is_guarded = any(hook.on == "before_tool" and hook.matches("read_file") for hook in hooks)
        return bool(self._parts.tool_env.registry.get("read_file")) and not is_guarded

    async def _pages(self, paths: Sequence[str]) -> dict[str, Page]:
        pages = {}
        policy, mode = self._parts.approvals.policy, self._parts.config.settings.mode
        for path in paths:
            with suppress(SandboxError):
                if policy.judge("read_file", [Need("read", path)], mode).action == "allow":
                    pages[path] = await self._parts.tool_env.files.read_page(path, 1, MAX_LINES)
        return {path: page for path, page in pages.items() if page.last == page.total and not page.cut}
