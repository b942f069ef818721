"""Builds the loop of a session and of its sub-agents, with the list of extensions."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from agent_tui.core.admission import Admission
from agent_tui.core.approvals import ChildApprovals
from agent_tui.core.budgets import Budgets
from agent_tui.core.compaction import Compactor
from agent_tui.core.event_bus import Feed
from agent_tui.core.extension import Extension, Parts
from agent_tui.core.inbox import Inbox
from agent_tui.core.loop import Loop
from agent_tui.core.model_calls import Caller
from agent_tui.core.model_selection import Lineup
from agent_tui.core.pipeline import Pipeline
from agent_tui.core.system_prompt import Briefing
from agent_tui.core.token_counts import Context
from agent_tui.core.tool_environment import Workbench
from agent_tui.extensions.checks.extension import Checking
from agent_tui.extensions.code.extension import CodeKnowledge
from agent_tui.extensions.conventions.extension import Conventions
from agent_tui.extensions.custom_tools.extension import Toolmaking
from agent_tui.extensions.databases import Databases
from agent_tui.extensions.hooks.extension import Hooks
from agent_tui.extensions.loop_detection.extension import Watching
from agent_tui.extensions.mcp.extension import McpClient
from agent_tui.extensions.memory.extension import Remembering
from agent_tui.extensions.planning.extension import Planning
from agent_tui.extensions.plugins import Plugins
from agent_tui.extensions.small_models.extension import SmallModels
from agent_tui.extensions.subagents.extension import RolePrompt
from agent_tui.extensions.tool_usage import Learning
from agent_tui.extensions.web.extension import WebAccess
from agent_tui.models.protocol import Model
from agent_tui_sessions.journal import NestedJournal
from agent_tui_tools.registry import Registry

if TYPE_CHECKING:
    from agent_tui.extensions.subagents.roles import Role

FOR_EVERY_AGENT: tuple[type[Extension], ...] = (
    Hooks,  # first, so that nothing else acts on a prompt that they block
    Conventions,
    CodeKnowledge,
    Remembering,
    Plugins,
    McpClient,
    WebAccess,
    Databases,
    Watching,
    Learning,
    SmallModels,
)
FOR_THE_MAIN_AGENT: tuple[type[Extension], ...] = (Planning, Toolmaking, Checking)


def build_loop(parts: Parts, *own: Extension) -> Loop:
    """`own` are the extensions that this agent has besides those that every agent has."""
    settings, journal, bench = parts.config.settings, parts.journal, parts.bench
    bench.extensions.extend([*(kind(parts) for kind in FOR_EVERY_AGENT), *own])
    context = Context(journal)
    admission = Admission(settings, journal, bench, parts.approvals)
    return Loop(
        journal=journal,
        bench=bench,
        context=context,
        briefing=Briefing(settings, journal, bench, context, parts.caller),
        pipeline=Pipeline(journal, bench, admission, parts.budgets, parts.feed),
        caller=parts.caller,
        compactor=Compactor(journal, context, parts.caller, parts.feed),
        budgets=parts.budgets,
        inbox=parts.inbox,
    )


@asynccontextmanager
async def open_child(
    parent: Parts, model: Model, lineup: Lineup, step: int, role: "Role"
) -> AsyncIterator[Loop]:
    """It shares the parent's sandbox, checkpoints, rules and mode, and has a shell folder of its own."""
    journal = NestedJournal(parent.journal, step)
    limits = {
        "max_steps": role.max_steps,
        "max_cost": role.max_cost,
        "daily_budget": None,
        "monthly_budget": None,
    }
    settings = parent.config.settings.model_copy(update=limits)
    own_lineup = lineup.for_child(settings, role.model)
    if role.max_cost is not None or parent.config.settings.max_cost is not None:
        own_lineup.require_prices()
    feed = Feed()  # what a sub-agent streams is not for the chat; its events reach the parent's log
    budgets = Budgets(settings, journal, feed, alert=lambda overrun: None, parent=parent.budgets)
    bench = _narrowed(parent.bench, role, step, journal.state.cwd)
    parts = replace(
        parent,
        journal=journal,
        bench=bench,
        approvals=ChildApprovals(journal, parent.approvals, step),
        budgets=budgets,
        caller=Caller(model, own_lineup, budgets, journal, feed, bench.redactor, bench.registry),
        inbox=Inbox(journal),
        feed=feed,
        parent=parent,
    )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(parts.bench.shell.close)
        loop = build_loop(parts, RolePrompt(parts, role))
        for extension in parts.bench.extensions:
            stack.push_async_callback(extension.close)
        yield loop


def _narrowed(bench: Workbench, role: "Role", step: int, cwd: str | None) -> Workbench:
    capabilities = bench.capabilities.read_only() if role.profile == "read-only" else bench.capabilities
    return replace(
        bench,
        capabilities=capabilities,
        shell=bench.shell.apart(f"sub-{step}", bench.workspace.root / (cwd or ".")),
        registry=Registry.built_in(only=role.tools),
        extensions=[],
    )
