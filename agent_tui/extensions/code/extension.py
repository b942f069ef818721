"""Joins the code index to a session: its tools, the map in the prompt, and the checks after an edit."""

import asyncio
import logging
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from agent_tui.core.extension import Admitted, Extension, Parts
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sessions.events import ToolFinished
from agent_tui_tools.builtin.apply_patch import Patch
from agent_tui_tools.editing.file_change import Rewrite

from ..embeddings import local_embedder
from .edit_checks import lint
from .tools import CodeService, FindSymbol, Outline, SearchCode

if TYPE_CHECKING:
    from agent_tui_sandboxes.code_index.index import CodeIndex
    from agent_tui_sandboxes.code_index.lookup import Definition
    from agent_tui_sandboxes.code_index.passages import Match

    from .search import CodeSearch

MAP_SECONDS = 2.0  # for which the first request waits on a cold index
_BYTES_PER_TOKEN = 3  # names and paths cost more than prose
_WINDOW_SHARE = 20
_MAP_HEADING = "Most used definitions{} (see also find_symbol, outline and search_code):\n"


class CodeExtension(Extension, CodeService):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        for tool in (FindSymbol, Outline, SearchCode):
            parts.tool_env.registry.add(tool)
        self._index: CodeIndex | None = None
        self._search: CodeSearch | None = None
        self._starting: asyncio.Task[None] | None = None

    @property
    def code_index(self) -> "CodeIndex":
        from agent_tui_sandboxes.code_index.index import CodeIndex

        owner = self._owner
        owner._index = owner._index or CodeIndex(
            owner.parts.tool_env.files, owner.parts.folder / "code-index"
        )
        return owner._index

    def start(self) -> None:
        async def build() -> None:
            await asyncio.to_thread(import_module, "agent_tui_sandboxes.code_index.index")
            self.code_index.start()

        self._starting = asyncio.create_task(build())

    async def prompt_section(self) -> str:
        tokens = self.settings.repo_map_tokens
        if window := self.parts.caller.info.context_window:
            tokens = min(tokens, window // _WINDOW_SHARE)
        partial_heading = _MAP_HEADING.format(" in the files indexed so far")
        room = tokens * _BYTES_PER_TOKEN - len(partial_heading)
        if room <= 0:
            return ""
        from agent_tui_sandboxes.code_index.repo_map import repository_map

        files = self.parts.tool_env.files
        try:
            answer = await self.code_index.ask(
                lambda it: repository_map(it, room), files, seconds=MAP_SECONDS
            )
        except SandboxError as error:
            logging.getLogger(__name__).warning("No repository map: %s", error)
            return ""
        return answer.found and (partial_heading if answer.gap else _MAP_HEADING.format("")) + answer.found

    async def search_code(self, question: str, files: Files, under: str) -> "tuple[list[Match], list[str]]":
        from .search import CodeSearch

        owner = self._owner
        owner._search = owner._search or CodeSearch(self.code_index, local_embedder(owner.parts))
        return await owner._search.search(question, files, under)

    async def complete_symbol(self, start: str, limit: int) -> "list[Definition]":
        """For a person who is typing, so it does not wait for an index that is being built."""
        from agent_tui_sandboxes.code_index.lookup import complete

        try:
            return (await self.code_index.ask(lambda it: complete(it, start, limit), seconds=0.05)).found
        except SandboxError:
            return []

    async def after_tool(self, call: Admitted, result: ToolFinished) -> str:
        payload = call.prepared.payload
        if not isinstance(payload, Rewrite | Patch) or result.outcome != "ok":
            return ""
        rewrites = payload.rewrites if isinstance(payload, Patch) else [payload]
        remarks = [await self._review(it) for it in rewrites if it.text != it.file.text]
        return "\n".join(filter(None, remarks))

    async def _review(self, rewrite: Rewrite) -> str:
        from .edit_checks import syntax_report

        remarks = await asyncio.gather(
            syntax_report(self.code_index, rewrite, self.parts.tool_env),
            lint(self.settings.lint, rewrite.file.name, self.parts.tool_env),
        )
        return "\n".join(filter(None, remarks))

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
        if self._search:
            await self._search.close()
        if self._index:
            await self._index.close()

    @cached_property
    def _owner(self) -> "CodeExtension":
        """Whose index this one uses: a sub-agent in the same workspace borrows its parent's."""
        parent = self.parts.parent
        if parent is None or parent.tool_env.workspace != self.parts.tool_env.workspace:
            return self
        return next((it._owner for it in parent.extensions if isinstance(it, CodeExtension)), self)
