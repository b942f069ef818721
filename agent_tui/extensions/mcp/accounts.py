"""Looks up a server, and logs in and out of it, for both `agent-tui mcp` and `/mcp`."""

import asyncio
from collections.abc import Callable, Mapping
from typing import TypeVar

from agent_tui.config.loader import Config
from agent_tui.errors import UsageError
from agent_tui_sandboxes.workspace import Workspace

from . import launch

T = TypeVar("T")


def named(servers: Mapping[str, T], name: str) -> T:
    if name not in servers:
        known = f"There are: {', '.join(servers)}." if servers else "Add one with `agent-tui mcp add`."
        raise UsageError(f"There is no MCP server {name!r}, or it is not trusted yet. {known}")
    return servers[name]


async def login(name: str, config: Config, workspace: Workspace, show: Callable[[str], None]) -> None:
    url = await _url_of(name, config, workspace)
    from . import oauth

    await oauth.login(url, show)


async def logout(name: str, config: Config, workspace: Workspace) -> bool:
    url = await _url_of(name, config, workspace)
    from . import oauth

    return await oauth.logout(url)


async def _url_of(name: str, config: Config, workspace: Workspace) -> str:
    entry = named(config.settings.mcp_servers, name)
    url = (await asyncio.to_thread(launch.resolve, entry, config, workspace)).url
    if url is None:
        raise UsageError(f"{name} runs on this machine and has no login. Give it its token in `env`.")
    await launch.load_sdk("oauth")
    return url
