"""Finds the tools that ship with the program by name, for code that has a log but no running session."""

from pkgutil import resolve_name

from agent_tui_tools.base import Display, Tool, Traits
from agent_tui_tools.catalog import BUILT_IN

# The tools that an extension adds to the registry, if the settings turn them on.
EXTENSION_TOOLS = {
    "find_symbol": "agent_tui.extensions.code.extension:FindSymbol",
    "outline": "agent_tui.extensions.code.extension:Outline",
    "search_code": "agent_tui.extensions.code.extension:SearchCode",
    "skill": "agent_tui.extensions.conventions.extension:Skill",
    "create_tool": "agent_tui.extensions.custom_tools.extension:CreateTool",
    "sql": "agent_tui.extensions.databases:Sql",
    "query_knowledge": "agent_tui.extensions.memory.extension:QueryKnowledge",
    "save_knowledge": "agent_tui.extensions.memory.extension:SaveKnowledge",
    "ask_user": "agent_tui.extensions.planning.extension:AskUser",
    "propose_plan": "agent_tui.extensions.planning.extension:ProposePlan",
    "delegate": "agent_tui.extensions.subagents.extension:Delegate",
    "browse": "agent_tui.extensions.web.extension:Browse",
    "web_fetch": "agent_tui.extensions.web.extension:WebFetch",
    "web_search": "agent_tui.extensions.web.extension:WebSearch",
}


def shipped_names() -> list[str]:
    return sorted(BUILT_IN | EXTENSION_TOOLS)


def shipped_tools() -> list[type[Tool]]:
    """All built-in and extension tools, sorted by name, whether or not the settings turn them on."""
    return list(map(_find, shipped_names()))


def display_of(name: str) -> Display:
    return _find(name).tool_display


def traits_of(name: str) -> Traits:
    return _find(name).tool_traits


def _find(name: str) -> type[Tool]:
    """The tool's class, importing only its module. A plugin, MCP or custom tool gets the base `Tool`."""
    place = BUILT_IN.get(name) or EXTENSION_TOOLS.get(name)
    return resolve_name(place) if place else Tool
