"""Wraps a server's tools and resources as our own tools, under names that every provider accepts."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from agent_tui.util.text import clip, one_line
from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Prepared, Result, ToolError
from agent_tui_tools.runtime_tool import RuntimeTool
from agent_tui_tools.untrusted import untrusted_result

from .server import Server, ServerError

if TYPE_CHECKING:
    from .connection import Connection

PREFIX = "mcp__"
_LONGEST = 64
_LONGEST_SERVER = 24
MAX_RESULT_CHARACTERS = 30_000
MAX_SCHEMA_CHARACTERS = 50_000
_DESCRIPTION_CHARACTERS = 2000
_URI = {"properties": {"uri": {"type": "string"}}, "required": ["uri"]}


def prefixes(servers: Iterable[str]) -> dict[str, str]:
    """The prefix of each server's tool names. No prefix is the start of another."""
    cleaned = {name: re.sub("_+", "_", _clean(name)).strip("_") for name in servers}
    return {name: f"{PREFIX}{part}__" for name, part in _unique(cleaned, _LONGEST_SERVER).items()}


def tool_names(prefix: str, tools: Iterable[str]) -> dict[str, str]:
    parts = _unique({name: _clean(name) for name in tools}, _LONGEST - len(prefix))
    return {name: prefix + part for name, part in parts.items()}


def _clean(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _unique(cleaned: dict[str, str], max_length: int) -> dict[str, str]:
    """Makes tool names unique. One that clashes or is too long is cut, and ends in its hash."""
    counts = Counter(cleaned.values())

    def fitted(name: str, part: str) -> str:
        if 0 < len(part) <= max_length and (part == name or counts[part] == 1):
            return part
        return f"{part[: max_length - 9]}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"

    return {name: fitted(name, part) for name, part in cleaned.items()}


class McpTool(RuntimeTool):
    """A tool of a server. Never `read_only`, since a server's claims about its tools are not trusted."""

    server: ClassVar[Server]
    redact: ClassVar[Callable[[str], str]]
    remote_name: ClassVar[str]

    async def prepare(self, context: Context) -> Prepared:
        shown = json.dumps(self.arguments, ensure_ascii=False, indent=2)
        return Prepared(
            title=one_line(json.dumps(self.arguments, ensure_ascii=False)),
            needs=[Need("confirm", f"a call to the MCP server {self.server.name}")],
            text=f"```json\n{shown}\n```",
        )

    async def run(self, context: Context, prepared: Prepared) -> Result:
        try:
            answer = await self.server.use(lambda connection: self.ask(connection, context))
        except ServerError as error:
            answer = Result(str(error), ok=False)  # it may quote the server
        # Redacted first, since half of a key would not be recognised.
        shown = clip(type(self).redact(answer.text), MAX_RESULT_CHARACTERS) or "(no content)"
        return replace(untrusted_result(shown, ok=answer.ok), images=answer.images)

    async def ask(self, connection: "Connection", context: Context) -> Result:
        return await connection.call(self.remote_name, self.arguments, context.emit)


class ListResources(McpTool):
    """Lists a server's resources."""

    async def ask(self, connection: "Connection", context: Context) -> Result:
        return Result("\n".join(await connection.resources()))


class ReadResource(McpTool):
    """Reads one of a server's resources."""

    async def ask(self, connection: "Connection", context: Context) -> Result:
        return await connection.read(self.arguments["uri"])


class PendingTool(McpTool):
    """A placeholder for a tool that its server has not listed, or not yet."""

    async def prepare(self, context: Context) -> Prepared:
        await self.server.settled()
        self._listed(context)
        return await super().prepare(context)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return await self._listed(context).run(context, prepared)

    def _listed(self, context: Context) -> McpTool:
        tool = context.registry.get(self.tool_name)
        if tool and not issubclass(tool, PendingTool):
            call = context.registry.parse(self.tool_name, json.dumps(self.arguments))
            assert isinstance(call, McpTool)
            return call
        if self.server.state != "ready":
            raise ToolError(self.server.unavailable())
        raise ToolError(f"The MCP server {self.server.name} has no such tool. Search with get_tool_schema.")


def tools_of(server: Server, prefix: str, redact: Callable[[str], str]) -> list[type[McpTool]]:
    offered: dict[str, tuple[type[McpTool], str, dict[str, Any]]] = {}
    if server.has_resources:
        offered["list_resources"] = (ListResources, "List the resources that this server offers.", {})
        offered["read_resource"] = (ReadResource, "Read one of this server's resources by its URI.", _URI)
    for tool in server.tools:
        if len(json.dumps(tool.input_schema)) <= MAX_SCHEMA_CHARACTERS:
            offered[tool.name] = (McpTool, tool.description or tool.name, tool.input_schema)
    names = tool_names(prefix, offered)
    return [
        kind.define(
            names[name],
            f"(MCP server {server.name}) {description[:_DESCRIPTION_CHARACTERS]}",
            schema,
            server=server,
            redact=redact,
            remote_name=name,
        )
        for name, (kind, description, schema) in offered.items()
    ]
