from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from agent_tui_tools.base import Context, Prepared, Result

from .tools import AsksTheIndex, CodeService

if TYPE_CHECKING:
    from agent_tui_sandboxes.code_index.lookup import Usage


class FindSymbol(AsksTheIndex):
    """Find where a function, class, type or constant is defined, and the lines that use its name. Skips
    comments and strings. Uses are matched by name, not by type."""

    tool_name = "find_symbol"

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
        from agent_tui_sandboxes.code_index.outlines import span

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
