"""Tools that are defined at run time."""

from agent_tui.models.scripted import call
from agent_tui_tools.base import Prepared, Result
from agent_tui_tools.runtime_tool import RuntimeTool

COUNT_WORDS = {
    "name": "count_words",
    "description": "Counts the words in a text.",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
    "source": "def run(text):\n    return {'words': len(text.split())}\n",
    "test": "assert run(text='a b') == {'words': 2}\n",
}


def create(**changes):
    return call("create_tool", **COUNT_WORDS | changes)


class Echo(RuntimeTool):
    read_only = True

    async def prepare(self, context):
        return Prepared(self.tool_name)

    async def run(self, context, prepared):
        return Result(repr(self.arguments), ok=not self.arguments.get("fail"))


def add_many(registry, **descriptions):
    """300 tools about nothing in particular, then these."""
    filler = {f"mcp__shop__shelf_{number}": f"Reads shelf {number} of the stock." for number in range(300)}
    for name, description in (filler | descriptions).items():
        registry.add(Echo.define(name, description, {}))
