"""A tool that the agent wrote, and how a call of it runs in the sandbox."""

import hashlib
import json
import shlex
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from agent_tui_sandboxes.errors import Denied
from agent_tui_sandboxes.files.diffs import unified
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.secrets.redaction import has_mark

from ..base import Context, Prepared, Result, Tool, ToolError
from ..builtin.shell import progress
from ..runtime_tool import RuntimeTool

# One underscore at a time: names with two are those of MCP servers' tools.
NAME = r"[a-z][a-z0-9]*(?:_[a-z0-9]+)*"
MAX_NAME_CHARACTERS = 48
DETAIL = "made"  # the key under which a result of `create_tool` holds the definition
MAX_SECONDS = 120.0
MAX_ARGUMENT_BYTES = 80_000


class Definition(BaseModel):
    """A tool that the agent wrote: its schema, source and test. This is what is logged and kept."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: str = Field(pattern=f"^{NAME}$", max_length=MAX_NAME_CHARACTERS)
    description: str
    parameters: dict[str, Any]
    source: str
    test: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).hexdigest()

    @property
    def files(self) -> dict[str, str]:
        """The whole definition as files by name, for the user to review."""
        schema = json.dumps(
            self.model_dump(include={"description", "parameters"}), indent=2, ensure_ascii=False
        )
        parts = {
            f"{self.name}.py": self.source,
            f"test_{self.name}.py": self.test,
            f"{self.name}.json": schema,
        }
        return {name: text.removesuffix("\n") + "\n" for name, text in parts.items()}

    @property
    def diff(self) -> str:
        return "".join(unified(name, None, text) for name, text in self.files.items())


class CustomTool(RuntimeTool):
    """A tool that the agent wrote. Its source runs in the sandbox."""

    source: ClassVar[str]
    has_sandbox: ClassVar[bool]

    async def prepare(self, context: Context) -> Prepared:
        need = need_to_run(context, self.tool_name, self.has_sandbox)
        arguments = json.dumps(self.arguments)
        if len(arguments) > MAX_ARGUMENT_BYTES:
            raise ToolError(f"The arguments may have {MAX_ARGUMENT_BYTES:,} bytes. Pass more in a file.")
        if has_mark(arguments):
            raise ToolError("The arguments hold a redaction mark, which stands for a secret. Leave it out.")
        title = ", ".join(map(str, self.arguments.values())).partition("\n")[0][:200]
        return Prepared(title or self.tool_name, [need])

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return await run_in_sandbox(context, source=self.source, arguments=self.arguments)


def tool_from(definition: Definition, has_sandbox: bool = False) -> type[Tool]:
    schema = definition.parameters | {"additionalProperties": False}
    return CustomTool.define(
        definition.name, definition.description, schema, source=definition.source, has_sandbox=has_sandbox
    )


def need_to_run(context: Context, name: str, has_sandbox: bool) -> Need:
    """The permission needed to run a custom tool. Raises `Denied` if there is no sandbox.

    Rules see the command `tool:NAME`, so that "always allow" covers this tool and not all of Python.
    """
    if not has_sandbox:
        raise Denied("Tools that the agent wrote run only in a sandbox, and this session has none.")
    return Need("shell", f"tool:{name}", context.shell.starting_folder())


async def run_in_sandbox(context: Context, **job: Any) -> Result:
    runner = Path(__file__).with_name("runner.py").read_text(encoding="utf-8")
    # One line of ASCII in a quoted here-document: the shell passes it on without looking into it.
    data = json.dumps(job | {"root": str(context.files.workspace.root)})
    command = f"python3 -B -X utf8 -c {shlex.quote(runner)} <<'END'\n{data}\nEND"
    process, timed_out = await context.shell.run(context.step, command, MAX_SECONDS, context.emit)
    result = await progress(context, context.step, process)
    # The exit code stays out of the details: here it is the tool that has failed, not a command of its.
    if timed_out:
        return Result(f"{result.text}\n[Timed out after {MAX_SECONDS:g} s and killed.]", ok=False)
    return Result(result.text.removesuffix("\n[exit code 0]"), result.ok)
