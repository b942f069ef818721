from pydantic import Field

from agent_tui_tools.base import Context, Prepared, Result

from .tools import AsksTheIndex, CodeService


class SearchCode(AsksTheIndex):
    """Find code by what it does, when you do not know its name. Gives the best few definitions, each with its
    line range and telling lines. For exact text use grep, and for a known name find_symbol."""

    tool_name = "search_code"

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
