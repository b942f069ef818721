"""The `create_tool` tool, and the registration of the tools that it makes."""

import json
import re
from typing import Any

from pydantic import Field, field_validator

from agent_tui.core.extension import Extension, Parts
from agent_tui.core.signals import Notice
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.rules.rule import Rule
from agent_tui_sandboxes.secrets.redaction import has_mark
from agent_tui_sessions.events import Event, Rewound, ToolFinished
from agent_tui_tools.base import Context, Display, Prepared, Result, Tool, ToolError, Traits
from agent_tui_tools.builtin.apply_patch import ApplyPatch
from agent_tui_tools.custom.definition import (
    DETAIL,
    MAX_NAME_CHARACTERS,
    NAME,
    Definition,
    need_to_run,
    run_in_sandbox,
    tool_from,
)

from . import storage

_NOT_ALWAYS_OFFERED = ("ask_user",)  # absent from a batch run, but there when the session is resumed
_ABOUT = "A new tool for this session. Its test runs once you approve. Both run only in the sandbox."


class CreateTool(Tool):
    """Write a new reusable tool in Python, for a job that you will need several times. The user approves
    it, then its test must pass. It runs in the sandbox, at the workspace root. Give the same name again to
    replace it."""

    tool_name = "create_tool"
    on_demand = True
    tool_display = Display(kind="edit")
    tool_traits = Traits(contained=True)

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

        to_run = need_to_run(context, self.name, context.service(CustomTools).is_isolated)
        self._check_name(context)
        definition = Definition(**self.model_dump(exclude={"parameters"}), parameters=self._schema())
        if problems := problems_of(definition):
            raise ToolError("\n- ".join(["The tool was not created:", *problems]))
        # An approval shows secrets redacted, and so would not show all that runs.
        if has_mark(definition.diff) or context.service(CustomTools).holds_secret(definition.diff):
            raise ToolError("The tool holds a secret, or the redaction mark of one. Leave it out.")
        needs = [Need("confirm", f"adding the tool {self.name}, which the agent wrote"), to_run]
        return Prepared(self.name, needs, diff=definition.diff, text=_ABOUT, payload=definition)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        definition: Definition = prepared.payload
        tested = await run_in_sandbox(context, source=definition.source, test=definition.test)
        if not tested.ok:
            return Result(f"The test did not pass, so the tool was not created.\n{tested.text}", ok=False)
        context.service(CustomTools).accept(definition)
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
        is_taken = context.registry.get(name) and not context.service(CustomTools).may_replace(name)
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


class CustomTools(Extension):
    """Keeps the registry up to date with this session's custom tools and those kept for the project."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._kept = storage.KeptTools(parts.folder).read()
        self._registered: list[str] = []
        parts.tool_env.registry.add(CreateTool, listed=self.is_isolated)
        self._register()
        parts.journal.listeners.append(self._on_event)
        for text in (*self._kept.left_out.values(), *self._own.left_out.values()):
            parts.bus.publish(Notice(text))

    @property
    def is_isolated(self) -> bool:
        return self.parts.tool_env.sandbox.isolated

    def may_replace(self, name: str) -> bool:
        """Whether the tool of this name was made in this session."""
        return name in self._own.tools and name in self._registered

    def holds_secret(self, text: str) -> bool:
        return self.parts.tool_env.redactor.redact(text) != text

    def accept(self, definition: Definition) -> None:
        """Records that a tool was approved and passed its test.

        It is registered once that result is logged.
        """
        self.parts.journal.store.approve_tool(self.parts.journal.id, definition.digest)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Rewound) or (isinstance(event, ToolFinished) and DETAIL in event.details):
            self._register()

    def _register(self) -> None:
        journal, registry = self.parts.journal, self.parts.tool_env.registry
        self._own = storage.of_session(journal.store, journal.id, journal.state)
        while self._registered:
            registry.remove(self._registered.pop())
        for name, definition in (self._kept.tools | self._own.tools).items():
            # A later version of this program may have a tool of that name.
            if registry.get(name) in (None, ApplyPatch):
                registry.add(tool_from(definition, self.is_isolated), listed=self.is_isolated)
                self._registered.append(name)
