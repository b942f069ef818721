import json

from .base import Context, Prepared, Result, Tool


class GetToolSchema(Tool):
    """Load one of these tools, so that you can call it:"""

    tool_name = "get_tool_schema"
    read_only = True

    name: str

    async def prepare(self, context: Context) -> Prepared:
        return Prepared(title=self.name, payload=context.registry.schema(self.name))

    async def run(self, context: Context, prepared: Prepared) -> Result:
        text = f"You can now call {self.name}.\n{json.dumps(prepared.payload)}"
        return Result(text, details={"declare": self.name})
