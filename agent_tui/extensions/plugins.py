"""Loads the tools that installed packages register as entry points."""

import importlib
import io
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from agent_tui.core.extension import Extension, Parts
from agent_tui.core.signals import Notice
from agent_tui.util.text import one_line
from agent_tui_sandboxes.util import entry_points
from agent_tui_tools import catalog
from agent_tui_tools.base import Tool
from agent_tui_tools.builtin.apply_patch import ApplyPatch

from .catalog import shipped_names

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@dataclass(frozen=True)
class PluginTools:
    """The plugin tools that loaded, and why others did not."""

    tools: dict[str, type[Tool]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def load_tools(afresh: bool = False) -> PluginTools:
    """Loads the plugins' tools.

    `afresh` imports each plugin's module again. Tools that were loaded earlier keep their old code.
    """
    loaded = PluginTools()
    points = entry_points.registered(entry_points.TOOLS).values()
    if not points:
        return loaded
    if afresh:
        importlib.invalidate_caches()
        for point in points:
            sys.modules.pop(point.value.partition(":")[0].strip(), None)
    taken = set(shipped_names()) - {ApplyPatch.tool_name}
    for point in points:
        try:
            tool = _checked(point, taken | set(loaded.tools))
        except entry_points.PLUGIN_FAULTS as error:
            loaded.problems.append(one_line(entry_points.explain(point, error), 600))
        else:
            tool.on_demand = True  # an unused plugin must not grow every request
            loaded.tools[tool.tool_name] = tool
    return loaded


def _checked(point: "EntryPoint", taken: set[str]) -> type[Tool]:
    with redirect_stdout(io.StringIO()):  # standard output may carry a result or a protocol
        tool: type[Tool] = point.load()
    if not catalog.is_tool(tool):
        raise TypeError("it must be a subclass of agent_tui_tools.base.Tool")
    if faults := list(catalog.faults_of(tool)):
        raise TypeError("; ".join(faults))
    if tool.tool_name in taken or tool.tool_name.startswith("mcp__"):
        raise ValueError(f"the name {tool.tool_name} is taken")
    return tool


class Plugins(Extension):
    """Adds the plugin tools to the registry, and replaces them on `/reload`."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.loaded = PluginTools()
        self.swap(self.in_parent.loaded if self.in_parent else load_tools())

    def start(self) -> None:
        for problem in self.loaded.problems:
            self.parts.bus.publish(Notice(problem))

    def swap(self, loaded: PluginTools) -> None:
        registry = self.parts.tool_env.registry
        for name in self.loaded.tools.keys() - loaded.tools.keys():
            registry.remove(name)
        for tool in loaded.tools.values():
            registry.add(tool)
        self.loaded = loaded
