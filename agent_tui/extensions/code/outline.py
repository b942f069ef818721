import asyncio

from pydantic import Field

from agent_tui_tools.base import Context, Prepared, Result, ToolError

from .tools import AsksTheIndex, CodeService

_MAP_BYTES = 6000


class Outline(AsksTheIndex):
    """List a source file's definitions with their signatures and line ranges, so that you can read only the
    part you need. For a folder, list the most used definitions in it."""

    tool_name = "outline"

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
    from agent_tui_sandboxes.code_index.outlines import outline
    from agent_tui_sandboxes.code_index.sources import NotSource, Source

    try:
        source = Source.of(name, data)
    except NotSource as why:
        raise ToolError(f"{name} {why}, so it has no outline. Use grep or read_file.") from None
    facts = service.code_index.parse(extract, source)
    if facts is None:
        raise ToolError(f"{name} is too much for the parser. Use grep or read_file.")
    return outline(source.text, facts.symbols)
