"""The `delegate` tool: runs a sub-agent with a fresh context, within its parent's rights and budget."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from pydantic import Field

from agent_tui.core.extension import Extension, Parts
from agent_tui.core.halt import Halt
from agent_tui.core.inbox import PendingMessage
from agent_tui.core.loop import Loop
from agent_tui.core.unfinished_calls import close_open_calls, close_started_calls
from agent_tui.errors import UsageError
from agent_tui.util.text import clip, one_line
from agent_tui_sessions.events import Event, ModelResponse, ToolStarted, TurnEnded
from agent_tui_sessions.state import State
from agent_tui_tools.base import Context, Display, Prepared, Result, Tool, ToolError, Traits

if TYPE_CHECKING:
    from .roles import Role

MAX_ANSWER = 16_000
OpenChild = Callable[[int, "Role"], AbstractAsyncContextManager[Loop]]


class Delegate(Tool):
    """Hand a self-contained task to a sub-agent with a fresh context, and get its answer. It sees nothing
    of this conversation, so say all that it needs. Read-only roles called in one reply run in parallel."""

    tool_name = "delegate"
    on_demand = True
    resumable = True
    tool_display = Display(kind="think", card="sub_agent")
    tool_traits = Traits(contained=True)

    task: str = Field(min_length=1)
    role: str | None = None

    async def prepare(self, context: Context) -> Prepared:
        context.service(SubAgents).is_read_only(self.role)
        first_line = self.task.strip().partition("\n")[0]
        return Prepared(title=f"{self.role}: {first_line}" if self.role else first_line, text=self.task)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return await context.service(SubAgents).delegate(context, self.task, self.role)

    def runs_in_parallel(self, context: Context) -> bool:
        return context.service(SubAgents).is_read_only(self.role)


class SubAgents(Extension):
    """Offers `delegate`, and runs each sub-agent to its answer."""

    def __init__(self, parts: Parts, open_child: OpenChild) -> None:
        super().__init__(parts)
        self._open_child = open_child
        parts.tool_env.registry.add(Delegate, more=self._describe_roles)

    def is_read_only(self, role: str | None) -> bool:
        """Whether the role may only read. Raises ToolError if it does not exist or cannot be loaded."""
        return self._role(role).profile == "read-only"

    async def delegate(self, context: Context, task: str, role: str | None) -> Result:
        def show(event: Event) -> None:
            if isinstance(event, ToolStarted):
                context.emit(f"{event.tool} {one_line(event.title)}\n")

        try:
            async with self._open_child(context.step, self._role(role)) as child:
                child.parts.journal.listeners.append(show)
                if child.parts.journal.state.status is None:
                    await self._run_child(child, task)
        except UsageError as error:
            raise ToolError(str(error)) from error
        return _report(child.parts.journal.state)

    async def _run_child(self, child: Loop, task: str) -> None:
        """Starts the task, or resumes it where an earlier process stopped."""
        if child.parts.journal.state.turn is None:
            child.parts.inbox.log(PendingMessage(task))
        close_started_calls(child.parts.journal, child.parts.tool_env)
        try:
            await child.run()
        except Halt as halt:
            if halt.status == "paused":
                raise
            close_open_calls(child.parts.journal, child.parts.tool_env, str(halt))
            child.parts.journal.append(TurnEnded(status=halt.status, reason=halt.reason, error=str(halt)))
        else:
            child.parts.journal.append(TurnEnded(status="done"))

    def _role(self, name: str | None) -> "Role":
        from . import roles

        try:
            return roles.load(name or roles.GENERAL, self.parts.tool_env.workspace.root)
        except UsageError as error:
            raise ToolError(str(error)) from error

    def _describe_roles(self) -> str:
        from . import roles

        lines = []
        for name in sorted(roles.role_files(self.parts.tool_env.workspace.root)):
            try:
                lines.append(f"{name} ({one_line(self._role(name).description, 120)})")
            except ToolError:
                lines.append(f"{name} (broken)")
        return f"Roles: {'; '.join(lines)}."


class RolePrompt(Extension):
    """Adds the role's prompt to a sub-agent's system prompt."""

    def __init__(self, parts: Parts, role: "Role") -> None:
        super().__init__(parts)
        self._role = role

    async def prompt_section(self) -> str:
        rights = "" if self.parts.tool_env.capabilities.write else " You cannot write to the workspace."
        return (
            "You are a sub-agent. The task comes from another agent, which sees only your final answer and "
            f"cannot be asked anything.{rights}\n\n{self._role.prompt}"
        )


def _report(state: State) -> Result:
    replies = [
        event.text for event in state.events if isinstance(event, ModelResponse) and event.text.strip()
    ]
    lines = [clip(replies[-1], MAX_ANSWER)] if replies else []
    ending = next(event for event in reversed(state.events) if isinstance(event, TurnEnded))
    if ending.error:
        lines.append(f"[The sub-agent stopped before it had finished: {ending.error}]")
    results = (step.finished for step in state.steps.values() if step.finished)
    if changed := sorted({change.path for result in results for change in result.changes}):
        lines.append(f"[It changed: {clip(', '.join(changed), 2000)}]")
    details = {"steps": len(state.steps), "cost_usd": state.spent.cost_usd, "untrusted": state.untrusted}
    return Result("\n".join(lines), ending.status == "done", details)
