from abc import ABC, abstractmethod

from pydantic import Field

from agent_tui_tools.base import Context, Prepared, Result, Tool


class Delegator(ABC):
    @abstractmethod
    def is_read_only(self, role: str | None) -> bool:
        """Raises ToolError for a role that does not exist or cannot be read."""

    @abstractmethod
    async def delegate(self, context: Context, task: str, role: str | None) -> Result: ...


class Delegate(Tool):
    """Hand a self-contained task to a sub-agent with a fresh context, and get its answer. It sees nothing
    of this conversation, so say all that it needs. Read-only roles called in one reply run in parallel."""

    tool_name = "delegate"
    on_demand = True
    resumable = True

    task: str = Field(min_length=1)
    role: str | None = None

    async def prepare(self, context: Context) -> Prepared:
        context.service(Delegator).is_read_only(self.role)
        first_line = self.task.strip().partition("\n")[0]
        return Prepared(title=f"{self.role}: {first_line}" if self.role else first_line, text=self.task)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return await context.service(Delegator).delegate(context, self.task, self.role)

    def runs_in_parallel(self, context: Context) -> bool:
        return context.service(Delegator).is_read_only(self.role)
