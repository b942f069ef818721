"""The editor's MCP servers as our `mcp_servers` setting."""

from collections.abc import Sequence
from typing import Any

from acp import schema

Server = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer


def settings_of_servers(servers: Sequence[Server]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Also gives a notice for each server that is left out."""
    settings: dict[str, dict[str, Any]] = {}
    notices = []
    for server in servers:
        name = server.name
        if isinstance(server, schema.McpServerStdio):
            variables = {variable.name: variable.value for variable in server.env}
            settings[name] = {"command": server.command, "args": server.args, "env": variables}
        elif isinstance(server, schema.HttpMcpServer):
            settings[name] = {"url": server.url, "headers": {it.name: it.value for it in server.headers}}
        else:
            notices.append(f"The MCP server {name} is left out: it must use stdio or streamable HTTP.")
    return settings, notices
