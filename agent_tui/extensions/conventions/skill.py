"""Reads a skill, of which the prompt has only the description."""

from abc import ABC, abstractmethod

from pydantic import Field

from agent_tui_tools.base import Context, Prepared, Result, Tool


class Skills(ABC):
    @abstractmethod
    async def read_skill(self, name: str, file: str | None) -> str: ...


class Skill(Tool):
    """Read a skill's instructions, or one of the files that come with it."""

    tool_name = "skill"
    read_only = True
    on_demand = True

    name: str = Field(min_length=1, max_length=200)
    file: str | None = Field(None, max_length=500, description="Relative to the skill's folder")

    async def prepare(self, context: Context) -> Prepared:
        return Prepared(f"{self.name} {self.file or ''}".strip())

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return Result(await context.service(Skills).read_skill(self.name, self.file))
