"""Starts the MCP servers, and keeps an agent's registry up to date with their tools."""

import asyncio
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from agent_tui.core.extension import Extension, Parts
from agent_tui.core.signals import Notice
from agent_tui_sessions.events import Event, ModelResponse, ToolFinished
from agent_tui_tools.builtin.get_tool_schema import GetToolSchema

from .server import Server
from .tools import PendingTool, prefixes, tools_of

if TYPE_CHECKING:
    from agent_tui.core.extension import PreparedCall

_MOST_NAMED = 200


class McpClient(Extension):
    """Registers the servers' tools as they start, change and fail. Sub-agents share the parent's servers."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._registry = parts.tool_env.registry
        self._prefixes = prefixes(self.settings.mcp_servers)
        self.servers: dict[str, Server] = self.in_parent.servers if self.in_parent else self._new_servers()
        if not self.servers:
            return
        self._restore_declared()
        for server in self.servers.values():
            server.listeners.append(self._register)
            self._register(server)
        self._add_missing(step.call.name for step in parts.journal.state.open_steps.values())
        parts.journal.listeners.append(self._on_event)

    def _new_servers(self) -> dict[str, Server]:
        config, tool_env = self.parts.config, self.parts.tool_env
        return {
            name: Server(name, config, tool_env.workspace, tool_env.redactor, self._warn)
            for name in self._prefixes
        }

    def start(self) -> None:
        for server in self.servers.values():
            server.start()

    async def prompt_section(self) -> str:
        parts = [prefix.split("__")[1] for prefix in self._prefixes.values()]
        return (
            f"MCP servers: {', '.join(parts)}. Their tools are named mcp__SERVER__TOOL. "
            "Give get_tool_schema a server's name to list them."
            if parts
            else ""
        )

    async def before_tool(self, call: "PreparedCall") -> None:
        for server in self._asked_about(call):
            await server.settled()
            if server.state == "failed":
                self._register(server)  # drops placeholders, so that they are not declared

    async def after_tool(self, call: "PreparedCall", result: ToolFinished) -> str:
        if not isinstance(call.tool, GetToolSchema) or "declare" in result.details:
            return ""
        absent = [server for server in self.servers.values() if server.state != "ready"]
        lines = [server.unavailable() for server in absent]
        for server in self._asked_about(call):
            if names := self.tool_names(server):
                lines.append(f"The tools of {server.name}: {', '.join(names[:_MOST_NAMED])}")
        return "\n".join(lines)

    async def close(self) -> None:
        for server in self.servers.values():
            server.listeners.remove(self._register)
        if self.parts.parent:
            return
        for server in self.servers.values():
            if server.state == "starting":
                self._warn(f"The MCP server {server.name} was still starting when the session ended.")
        await asyncio.gather(*(server.close() for server in self.servers.values()))

    def tool_names(self, server: Server) -> list[str]:
        return [name for name in self._registry.loadable if name.startswith(self._prefixes[server.name])]

    def _warn(self, text: str) -> None:
        self.parts.bus.publish(Notice(text))

    def _asked_about(self, call: "PreparedCall") -> list[Server]:
        """The servers that a call of `get_tool_schema` names."""
        if not isinstance(call.tool, GetToolSchema):
            return []
        words = call.tool.name.lower().split()
        return [
            self.servers[name]
            for name, prefix in self._prefixes.items()
            if any(f"{form}__".startswith(prefix.lower()) for it in words for form in (it, f"mcp__{it}"))
        ]

    def _register(self, server: Server) -> None:
        """Replaces a server's tools. One that the model has loaded stays, to keep the prompt cache valid."""
        prefix = self._prefixes[server.name]
        for name in [name for name in self._registry.names if name.startswith(prefix)]:
            if name in self.parts.journal.state.declared:
                self._add_placeholder(self._registry.schema(name))
            else:
                self._registry.remove(name)
        for tool in tools_of(server, prefix, self.parts.tool_env.redactor.redact):
            self._registry.add(tool)

    def _restore_declared(self) -> None:
        journal = self.parts.journal
        if journal.state.briefed:
            for schema in json.loads(journal.store.blob(journal.state.briefed.tools)):
                self._add_placeholder(schema)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, ModelResponse):
            self._add_missing(call.name for call in event.calls)

    def _add_missing(self, names: Iterable[str]) -> None:
        """Adds placeholders for calls to tools whose server has not listed them yet."""
        for name in names:
            server = self._server_of(name)
            if server and server.state != "ready" and not self._registry.get(name):
                self._add_placeholder({"name": name, "description": "", "parameters": {}})

    def _add_placeholder(self, schema: dict[str, Any]) -> None:
        if server := self._server_of(schema["name"]):
            tool = PendingTool.define(
                schema["name"], schema["description"], schema["parameters"], server=server
            )
            self._registry.add(tool, listed=False)

    def _server_of(self, tool: str) -> Server | None:
        return next((self.servers[name] for name, it in self._prefixes.items() if tool.startswith(it)), None)
