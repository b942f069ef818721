"""Builds a workbench on a scratch copy of a session's workspace, for replay and bisect."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from agent_tui.config import paths
from agent_tui.config.settings import Settings
from agent_tui.core.tool_environment import Workbench
from agent_tui_sandboxes.checkpoints.scratch import ScratchCopy
from agent_tui_sandboxes.checkpoints.store import Checkpoints
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.rules.grants import Grants
from agent_tui_sandboxes.rules.hosts import join_port
from agent_tui_sessions.events import Decided
from agent_tui_sessions.state import State

from .tool_environment import Callbacks, Site, make_policy, open_workbench
from .worktrees import search_paths_relocated


@asynccontextmanager
async def scratch_bench(
    settings: Settings, project: str, state: State, scratch: ScratchCopy, say: Callable[[str], None]
) -> AsyncIterator[Workbench]:
    """The copy must be checked out already. Commands reach only the hosts that the session could."""
    folder = paths.project_folder(project)
    settings = settings.model_copy(update={"publish": []})
    policy = make_policy(settings, scratch.workspace)
    policy.grant([*Grants(folder).list(), *state.grants])
    approved = {event.subject for event in state.log if isinstance(event, Decided) and event.allowed}

    async def decide_host(host: str, port: int) -> bool:
        target = join_port(host, port)
        action = policy.judge("net", [Need("net", target)], settings.mode).action
        return action == "allow" or (action == "ask" and target in approved)

    async with AsyncExitStack() as stack:
        stack.enter_context(search_paths_relocated(scratch.relocation))
        checkpoints = Checkpoints(scratch.trees.objects.folder, scratch.workspace, "scratch")
        stack.push_async_callback(checkpoints.close)
        site = Site(scratch.workspace, folder, scratch.folder / "output", checkpoints)
        bench = await open_workbench(settings, site, policy, Callbacks(decide_host, say, say))
        stack.push_async_callback(lambda: asyncio.shield(bench.close()))
        yield bench
