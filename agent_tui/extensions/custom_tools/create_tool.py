import json
import re
from typing import Any

from pydantic import Field, field_validator

from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.rules.rule import Rule
from agent_tui_sandboxes.secrets.redaction import has_mark
from agent_tui_tools.base import Context, Prepared, Result, Tool, ToolError
from agent_tui_tools.custom.definition import DETAIL, MAX_NAME_CHARACTERS, NAME, Definition, Workshop
from agent_tui_tools.custom.running import need_to_run, run_in_sandbox

_NOT_ALWAYS_OFFERED = ("ask_user",)  # absent from a batch run, but there when the session is resumed
_ABOUT = "A new tool for this session. Its test runs once you approve. Both run only in the sandbox."


class CreateTool(Tool):
    """Write a new reusable tool in Python, for a job that you will need several times. The user approves
    it, then its test must pass. It runs in the sandbox, at the workspace root. Give the same name again to
    replace it."""

    tool_name = "create_tool"
    on_demand = True

    name: str = Field(description="snake_case")
    description: str
    parameters: str = Field(description='A JSON schema as text: {"type": "object", "properties": ...}')
    source: str = Field(
        description="Defines run(...), which takes the properties as keywords, and returns text or JSON data"
    )
    test: str = Field(description="Python that calls run(...), which is in scope, and asserts on the result")

    @field_validator("parameters", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        """Some providers refuse an object without fixed properties, so text is asked for. Either will do."""
        return json.dumps(value) if isinstance(value, dict) else value

    async def prepare(self, context: Context) -> Prepared:
        from agent_tui_tools.custom.validation import problems_of  # jsonschema is slow to import

        to_run = need_to_run(context, self.name)
        self._check_name(context)
        definition = Definition(**self.model_dump(exclude={"parameters"}), parameters=self._schema())
        if problems := problems_of(definition):
            raise ToolError("\n- ".join(["The tool was not created:", *problems]))
        # An approval shows secrets redacted, and so would not show all that runs.
        if has_mark(definition.diff) or context.service(Workshop).holds_secret(definition.diff):
            raise ToolError("The tool holds a secret, or the redaction mark of one. Leave it out.")
        needs = [Need("confirm", f"adding the tool {self.name}, which the agent wrote"), to_run]
        return Prepared(self.name, needs, diff=definition.diff, text=_ABOUT, payload=definition)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        definition: Definition = prepared.payload
        tested = await run_in_sandbox(context, source=definition.source, test=definition.test)
        if not tested.ok:
            return Result(f"The test did not pass, so the tool was not created.\n{tested.text}", ok=False)
        context.service(Workshop).accept(definition)
        text = (
            f"The test passed. You can now call {self.name}. It lasts for this session, unless the user "
            f"runs `agent-tui tools keep {self.name}`."
        )
        return Result(text, details={DETAIL: definition.model_dump(), "declare": self.name})

    def _check_name(self, context: Context) -> None:
        name = self.name
        if len(name) > MAX_NAME_CHARACTERS or not re.fullmatch(NAME, name):
            raise ToolError(
                f"Use a snake_case name (no double underscore) of up to {MAX_NAME_CHARACTERS} characters."
            )
        is_taken = context.registry.get(name) and not context.service(Workshop).may_replace(name)
        if is_taken or name in _NOT_ALWAYS_OFFERED or Rule.parse(name).kind != "tool":
            raise ToolError(f"The name {name} is taken. Choose another.")

    def _schema(self) -> dict[str, Any]:
        try:
            schema = json.loads(self.parameters)
            json.dumps(schema, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError) as error:
            raise ToolError(f"`parameters` is not valid JSON: {error}.") from None
        if not isinstance(schema, dict):
            raise ToolError("`parameters` must be one JSON object.")
        return {key: value for key, value in schema.items() if key != "$schema"}
