"""The tools that ask the code index: `find_symbol`, `outline` and `search_code`."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Display, Prepared, Result, Tool, ToolError, Traits
from agent_tui_tools.paths import locate_existing, root_note

if TYPE_CHECKING:
    from agent_tui_sandboxes.code_index.index import CodeIndex
    from agent_tui_sandboxes.code_index.lookup import Usage
    from agent_tui_sandboxes.code_index.passages import Match
    from agent_tui_sandboxes.files.handle import Files

_MAP_BYTES = 6000


class CodeService(ABC):
    @property
    @abstractmethod
    def code_index(self) -> "CodeIndex": ...

    @abstractmethod
    async def search_code(self, question: str, files: "Files", under: str) -> "tuple[list[Match], list[str]]":
        """The best passages, and what kept the search from being complete."""


class IndexTool(Tool):
    read_only = True
    on_demand = True

    path: str = Field(default=".", description="File or folder")

    async def _prepared(self, context: Context, subject: str) -> Prepared:
        under = await locate_existing(context, self.path)
        places = [under, *(map(str, context.files.workspace.added) if under == "." else ())]
        title = under if not subject else subject if under == "." else f"{subject} in {under}"
        return Prepared(title=title, needs=[Need("read", place) for place in places], payload=under)

    def _result(self, context: Context, lines: list[str], count: int, *gaps: str) -> Result:
        remarks = [f"[This may be partial: {gap}.]" for gap in gaps if gap]
        return Result("\n".join([*lines, *remarks]) + root_note(context, self.path), details={"count": count})


class FindSymbol(IndexTool):
    """Find where a function, class, type or constant is defined, and the lines that use its name. Skips
    comments and strings. Uses are matched by name, not by type."""

    tool_name = "find_symbol"
    tool_display = Display(kind="search")
    tool_traits = Traits(contained=True)

    name: str = Field(pattern=r"\S", max_length=200, description="e.g. parse_order or Basket.add")

    async def prepare(self, context: Context) -> Prepared:
        return await self._prepared(context, self.name)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        from agent_tui_sandboxes.code_index.lookup import find

        index = context.service(CodeService).code_index
        answer = await index.ask(lambda view: find(view, self.name), context.files, prepared.payload)
        usage = answer.found
        lines = [*self._definitions(usage), *_references(usage)]
        return self._result(context, lines, len(usage.definitions) + len(usage.references), answer.gap)

    def _definitions(self, usage: "Usage") -> Iterator[str]:
        from agent_tui_sandboxes.code_index.lookup import span

        if not usage.definitions:
            yield f"No definition of {self.name}. For ignored files and dependencies, use grep."
        if usage.similar:
            yield f"Similar names: {', '.join(usage.similar)}"
        for found in usage.definitions:
            symbol = found.symbol
            place = f"{found.path}:{span(symbol.first, symbol.last)}"
            yield f"{place} {symbol.kind} {symbol.full_name}: {found.signature}"
        if usage.has_more_definitions:
            yield "[There are more definitions. Give the class too, or a path.]"


def _references(usage: "Usage") -> Iterator[str]:
    yield "References:" if usage.references or usage.other_files else "No references."
    for path, line, text in usage.references:
        yield f"{path}:{line}: {text}"
    if usage.other_files:
        others = ", and other files" if usage.has_more_files else ""
        yield f"[It also occurs in {', '.join(usage.other_files)}{others}. Narrow the path for those.]"


class Outline(IndexTool):
    """List a source file's definitions with their signatures and line ranges, so that you can read only the
    part you need. For a folder, list the most used definitions in it."""

    tool_name = "outline"
    tool_display = Display(kind="read")
    tool_traits = Traits(contained=True)

    path: str = Field(description="File or folder")

    async def prepare(self, context: Context) -> Prepared:
        return await self._prepared(context, "")

    async def run(self, context: Context, prepared: Prepared) -> Result:
        name: str = prepared.payload
        data = None if await context.files.kind(name) == "folder" else await context.files.read(name)
        if data is None:
            rows, gap = await _of_folder(context, name)
        else:
            rows, gap = await asyncio.to_thread(_of_file, context.service(CodeService), name, data), ""
        return self._result(context, rows or [f"No definitions were found in {name}."], len(rows), gap)


async def _of_folder(context: Context, name: str) -> tuple[list[str], str]:
    from agent_tui_sandboxes.code_index.repo_map import repository_map

    index = context.service(CodeService).code_index
    answer = await index.ask(lambda view: repository_map(view, _MAP_BYTES), context.files, name)
    return answer.found.splitlines(), answer.gap


def _of_file(service: CodeService, name: str, data: bytes) -> list[str]:
    from agent_tui_sandboxes.code_index.extraction import extract
    from agent_tui_sandboxes.code_index.lookup import outline
    from agent_tui_sandboxes.code_index.sources import NotSource, Source

    try:
        source = Source.of(name, data)
    except NotSource as why:
        raise ToolError(f"{name} {why}, so it has no outline. Use grep or read_file.") from None
    facts = service.code_index.parse(extract, source)
    if facts is None:
        raise ToolError(f"{name} is too much for the parser. Use grep or read_file.")
    return outline(source.text, facts.symbols)


class SearchCode(IndexTool):
    """Find code by what it does, when you do not know its name. Gives the best few definitions, each with its
    line range and telling lines. For exact text use grep, and for a known name find_symbol."""

    tool_name = "search_code"
    tool_display = Display(kind="search")
    tool_traits = Traits(contained=True)

    query: str = Field(pattern=r"\w", max_length=2000, description="e.g. where are failed requests retried")

    async def prepare(self, context: Context) -> Prepared:
        return await self._prepared(context, self.query)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        service = context.service(CodeService)
        matches, gaps = await service.search_code(self.query, context.files, prepared.payload)
        lines = (
            [] if matches else ["Nothing matches. Try other words, or grep: only source files are searched."]
        )
        for path, passage, telling in matches:
            lines.append(f"{path}:{passage.first}-{passage.last} {passage.name}".rstrip())
            lines += [f"  {number}: {text}" for number, text in telling]
        return self._result(context, lines, len(matches), *gaps)
