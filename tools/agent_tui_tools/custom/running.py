"""The way of a made tool into the sandbox: the shell handle, as for any command."""

import json
import shlex
from pathlib import Path
from typing import Any, ClassVar

from agent_tui_sandboxes.errors import Denied
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.secrets.redaction import has_mark

from ..base import Context, Prepared, Result, Tool, ToolError
from ..builtin.shell import progress
from ..runtime_tool import RuntimeTool
from .definition import Definition, Workshop

MAX_SECONDS = 120.0
MAX_ARGUMENT_BYTES = 80_000


class MadeTool(RuntimeTool):
    source: ClassVar[str]

    async def prepare(self, context: Context) -> Prepared:
        need = need_to_run(context, self.tool_name)
        arguments = json.dumps(self.arguments)
        if len(arguments) > MAX_ARGUMENT_BYTES:
            raise ToolError(f"The arguments may have {MAX_ARGUMENT_BYTES:,} bytes. Pass more in a file.")
        if has_mark(arguments):
            raise ToolError("The arguments hold a redaction mark, which stands for a secret. Leave it out.")
        title = ", ".join(map(str, self.arguments.values())).partition("\n")[0][:200]
        return Prepared(title or self.tool_name, [need])

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return await run_in_sandbox(context, source=self.source, arguments=self.arguments)


def tool_from(definition: Definition) -> type[Tool]:
    schema = definition.parameters | {"additionalProperties": False}
    return MadeTool.define(definition.name, definition.description, schema, source=definition.source)


def need_to_run(context: Context, name: str) -> Need:
    """Rules see the command `tool:NAME`, so that an "always" covers this tool and not all of Python."""
    if not context.service(Workshop).is_isolated:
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
