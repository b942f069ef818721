"""Looks something up in what earlier sessions have kept."""

from typing import ClassVar

from pydantic import Field

from agent_tui_tools.base import Context, Prepared, Result, Tool

from .tools import Knowledge


class QueryKnowledge(Tool):
    """Search what earlier sessions and the user have saved about this project, best match first."""

    tool_name: ClassVar[str] = "query_knowledge"
    read_only: ClassVar[bool] = True
    on_demand: ClassVar[bool] = True

    query: str = Field(min_length=1, max_length=2000)
    limit: int = Field(5, ge=1, le=20)

    async def prepare(self, context: Context) -> Prepared:
        return Prepared(" ".join(self.query.split())[:80])

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return Result(await context.service(Knowledge).query(self.query, self.limit))
