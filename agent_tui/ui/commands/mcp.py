"""`/mcp`: lists the servers and what they offer, loads a prompt, restarts a server or signs in."""

import shlex

from agent_tui.errors import UsageError
from agent_tui.extensions.mcp import accounts
from agent_tui.extensions.mcp.extension import McpClient
from agent_tui.extensions.mcp.server import Server
from agent_tui.extensions.mcp.tools import MAX_RESULT_CHARACTERS
from agent_tui.util.text import clip, one_line, plain
from agent_tui.util.units import counted

from .registry import LocalCommandScreen

_USAGE = "/mcp SERVER, /mcp prompt SERVER NAME [key=value ...], /mcp restart SERVER or /mcp login SERVER"
_MOST_LINES = 50


async def mcp(screen: LocalCommandScreen, argument: str) -> None:
    client = screen.engine.extension(McpClient)
    match _words(argument):
        case [] | ["list"]:
            screen.show(_overview(client))
        case ["prompt", name, prompt, *pairs] if all("=" in pair for pair in pairs):
            values = dict(pair.split("=", 1) for pair in pairs)
            text = await accounts.named(client.servers, name).use(lambda link: link.prompt(prompt, values))
            # A draft, so that the user reads the server's text before sending it.
            screen.set_draft(plain(clip(text, MAX_RESULT_CHARACTERS)))
        case ["login" | "restart" as action, name]:
            server = accounts.named(client.servers, name)
            if action == "login":
                await accounts.login(name, screen.engine.config, screen.engine.workspace, screen.show)
            server.restart()
            await server.settled()
            screen.show(_line(client, server))
        case [name] if name not in ("prompt", "login", "restart"):
            screen.show(await _offers(client, accounts.named(client.servers, name)))
        case _:
            raise UsageError(f"Write {_USAGE}.")


def _words(argument: str) -> list[str]:
    try:
        return shlex.split(argument)
    except ValueError:
        raise UsageError("A quotation mark is not closed.") from None


def _overview(client: McpClient) -> str:
    if not client.servers:
        return "There is no MCP server, or none is trusted. Add one with `agent-tui mcp add`."
    return "\n".join([*(_line(client, server) for server in client.servers.values()), f"More: {_USAGE}"])


def _line(client: McpClient, server: Server) -> str:
    tools = f", {counted(len(client.tool_names(server)), 'tool')}" if server.state == "ready" else ""
    return f"{server.name}: {server.status}{tools}"


async def _offers(client: McpClient, server: Server) -> str:
    resources = await server.use(lambda link: link.resources())
    prompts = []
    for prompt in await server.use(lambda link: link.prompts()):
        keys = (f"{it.name}=" if it.required else f"[{it.name}=]" for it in prompt.arguments or ())
        prompts.append(f"{' '.join([prompt.name, *keys])}  {prompt.description or ''}")
    lines = [_line(client, server)]
    for title, items in {
        "Tools": client.tool_names(server),
        "Resources": resources,
        "Prompts": prompts,
    }.items():
        if items:
            lines.append(title if len(items) <= _MOST_LINES else f"{title}: {_MOST_LINES} of {len(items)}")
            lines += [f"  {one_line(item)}" for item in items[:_MOST_LINES]]
    return "\n".join(lines)
