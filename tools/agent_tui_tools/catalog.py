"""Every tool that ships with the program, what makes a tool valid, and the reference to them."""

import inspect
import json
import pkgutil
import re
from collections.abc import Iterable, Iterator
from importlib import import_module

from .base import Tool
from .schemas import Schema, description_of, parameters_of

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what every provider takes
_MAX_DESCRIPTION = 2000
_INTRODUCTION = """\
# Tool reference

What the model is told of each tool. `agent-tui tools docs` generates this page; do not edit it.
A tool that is loaded on demand adds only its name to a request until then. Some are offered only where \
they apply, such as `skill` in a project with skills, and `apply_patch` to the \
[models that were trained on it](tool-dialects.md).
"""


def shipped() -> list[type[Tool]]:
    """By name, whether or not the settings turn them on."""
    packages = [import_module(name) for name in ("agent_tui_tools.builtin", "agent_tui.extensions")]
    found = (
        it for package in packages for it in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    )
    modules = [import_module(module.name) for module in found]
    tools = [
        value
        for module in modules
        for value in vars(module).values()
        if is_tool(value) and value.__module__ == module.__name__ and "tool_name" in vars(value)
    ]
    return sorted(tools, key=lambda tool: tool.tool_name)


def is_tool(value: object) -> bool:
    return inspect.isclass(value) and Tool in value.__mro__


def faults_of(tool: type[Tool]) -> Iterator[str]:
    name = getattr(tool, "tool_name", None)
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        yield "it needs a `tool_name` of up to 64 letters, digits, `_` and `-`"
    if not 0 < len(description_of(tool)) <= _MAX_DESCRIPTION:
        yield f"it needs a docstring of up to {_MAX_DESCRIPTION} characters, which the model reads"
    for method in ("prepare", "run"):
        if method in tool.__abstractmethods__ or not inspect.iscoroutinefunction(getattr(tool, method)):
            yield f"it needs an `async def {method}`"
    try:
        json.dumps(parameters_of(tool))
    except Exception as error:  # pydantic has many kinds, and a model that holds itself never ends
        reason = str(error).partition("\n")[0]
        yield f"its arguments have no JSON schema ({reason})"


def reference(tools: Iterable[type[Tool]]) -> str:
    return "\n".join([_INTRODUCTION, *map(_section, sorted(tools, key=lambda tool: tool.tool_name))])


def _section(tool: type[Tool]) -> str:
    traits = ["Loaded on demand." if tool.on_demand else "In every request."]
    traits += ["Read-only."] * tool.read_only
    lines = [f"## {tool.tool_name}", "", description_of(tool).replace("<", "&lt;"), "", " ".join(traits)]
    if rows := list(_rows(parameters_of(tool))):
        lines += ["", "| Argument | Type | Required | Meaning |", "|---|---|---|---|", *rows]
    return "\n".join(lines) + "\n"


def _rows(schema: Schema, prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        required = "yes" if name in schema.get("required", ()) else "no"
        meaning = " ".join(field.get("description", "").split()).replace("|", "\\|").replace("<", "&lt;")
        yield f"| `{prefix}{name}` | {_type_of(field)} | {required} | {meaning} |"
        yield from _rows(field, f"{prefix}{name}.")
        yield from _rows(field.get("items", {}), f"{prefix}{name}[].")


def _type_of(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    return f"list of {_type_of(field['items'])}" if "items" in field else str(field.get("type", "any"))
