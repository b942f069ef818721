"""Lists the extensions, and builds the loop of a session and of its sub-agents with them."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from agent_tui.core.approvals import ChildApprovals
from agent_tui.core.budgets import Budgets
from agent_tui.core.event_bus import EventBus
from agent_tui.core.extension import Extension, Parts
from agent_tui.core.inbox import Inbox
from agent_tui.core.loop import Loop
from agent_tui.core.model_calls import ModelCaller
from agent_tui.core.model_selection import ModelSelection
from agent_tui.core.tool_environment import ToolEnvironment
from agent_tui.extensions.checks.extension import Checks
from agent_tui.extensions.code.extension import CodeExtension
from agent_tui.extensions.conventions.extension import Conventions
from agent_tui.extensions.custom_tools.extension import CustomTools
from agent_tui.extensions.databases import Databases
from agent_tui.extensions.goals.extension import Goals
from agent_tui.extensions.hooks.extension import Hooks
from agent_tui.extensions.jobs.extension import Jobs
from agent_tui.extensions.language_servers.extension import LanguageServers
from agent_tui.extensions.loop_detection.extension import LoopDetection
from agent_tui.extensions.mcp.extension import McpClient
from agent_tui.extensions.memory.extension import MemoryExtension
from agent_tui.extensions.output_schema import OutputSchema
from agent_tui.extensions.planning.extension import PlanningExtension
from agent_tui.extensions.plugins import Plugins
from agent_tui.extensions.side_questions import SideQuestions
from agent_tui.extensions.small_models.extension import SmallModels
from agent_tui.extensions.subagents.extension import RolePrompt, SubAgents
from agent_tui.extensions.tool_usage import ToolUsage
from agent_tui.extensions.verification.extension import Verification
from agent_tui.extensions.web.extension import WebAccess
from agent_tui.models.protocol import Model
from agent_tui.telemetry.extension import LogExtension, TraceExtension
from agent_tui_sessions.journal import Journal
from agent_tui_tools.registry import Registry

if TYPE_CHECKING:
    from agent_tui.extensions.subagents.roles import Role

FOR_EVERY_AGENT: tuple[type[Extension], ...] = (
    Hooks,  # first, so that nothing else acts on a prompt that they block
    Conventions,
    CodeExtension,
    LanguageServers,  # after the code index, so that it is closed first
    MemoryExtension,
    Plugins,
    McpClient,
    WebAccess,
    Databases,
    Jobs,
    LoopDetection,
    ToolUsage,
    SmallModels,
)
FOR_THE_MAIN_AGENT: tuple[type[Extension], ...] = (
    PlanningExtension,
    CustomTools,
    SideQuestions,
    Checks,
    Verification,
    Goals,
    OutputSchema,
)


def build_main_loop(parts: Parts, selection: ModelSelection) -> Loop:
    parts.extensions.extend([LogExtension(parts), TraceExtension(parts)])
    sub_agents = SubAgents(parts, partial(open_child, parts, parts.model, selection))
    return build_loop(parts, sub_agents, *(kind(parts) for kind in FOR_THE_MAIN_AGENT))


def build_loop(parts: Parts, *own: Extension) -> Loop:
    """Builds an agent's loop, with the extensions that every agent has and its `own`."""
    parts.extensions.extend([*(kind(parts) for kind in FOR_EVERY_AGENT), *own])
    return Loop(parts)


@asynccontextmanager
async def open_child(
    parent: Parts, model: Model, selection: ModelSelection, journal: Journal, step: int, role: "Role"
) -> AsyncIterator[Loop]:
    """A sub-agent's loop. It shares the parent's sandbox, checkpoints, rules and mode, but not its shell."""
    limits = {
        "max_steps": role.max_steps,
        "max_cost": role.max_cost,
        "daily_budget": None,
        "monthly_budget": None,
    }
    settings = parent.config.settings.model_copy(update=limits)
    own_selection = selection.for_child(settings, role.model)
    if role.max_cost is not None or parent.config.settings.max_cost is not None:
        own_selection.require_prices()
    bus = EventBus()  # what a sub-agent streams is not for the chat; its events reach the parent's log
    budgets = Budgets(settings, journal, bus, alert=lambda overrun: None, parent=parent.budgets)
    tool_env = _narrowed(parent.tool_env, role, step, journal.state.cwd)
    parts = replace(
        parent,
        journal=journal,
        tool_env=tool_env,
        approvals=ChildApprovals(journal, parent.approvals, step),
        budgets=budgets,
        caller=ModelCaller(model, own_selection, budgets, journal, bus, tool_env.redactor, tool_env.registry),
        inbox=Inbox(journal),
        bus=bus,
        parent=parent,
        git_state=None,
        extensions=[],
    )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(parts.tool_env.shell.close)
        loop = build_loop(parts, RolePrompt(parts, role))
        for extension in parts.extensions:
            stack.push_async_callback(extension.close)
        yield loop


def _narrowed(tool_env: ToolEnvironment, role: "Role", step: int, cwd: str | None) -> ToolEnvironment:
    capabilities = tool_env.capabilities.read_only() if role.profile == "read-only" else tool_env.capabilities
    return replace(
        tool_env,
        capabilities=capabilities,
        shell=tool_env.shell.independent(f"sub-{step}", tool_env.workspace.root / (cwd or ".")),
        registry=Registry.built_in(only=role.tools),
    )
