import asyncio
import re

from pydantic import Field

from agent_tui_sandboxes.encoding import printable
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.redaction import has_mark
from agent_tui_sandboxes.shell import Job

from .base import Context, Prepared, Result, Tool, ToolError

MAX_SECONDS = 3600
_FIRST_LOOK = 1.0  # seconds for which a background command is watched
_NOT_FOUND = 127
# As bash, dash and env word it.
_MISSING = re.compile(
    r"([\w.+-]{1,80})(?:: (?:command )?not found|['’]: No such file or directory)$", re.MULTILINE
)


class RunShell(Tool):
    """Run a shell command; gives its output and exit code. It starts in the folder where the last one
    ended, but variables do not carry over. There is no input or terminal, so pass flags that avoid
    prompts. Long output is shortened for you: do not pipe it to head or tail."""

    tool_name = "shell"

    command: str = Field(min_length=1)
    timeout: float = Field(default=120, gt=0, description="Seconds; 120 if left out")
    background: bool = Field(default=False, description="For servers and watchers; see command_output")
    on_host: bool = Field(
        default=False, description="Ask the user to run it outside the sandbox (git push, gh, docker)"
    )

    async def prepare(self, context: Context) -> Prepared:
        if "\0" in self.command:
            raise ToolError(r"A command cannot hold a NUL character. Have printf '\0' make one.")
        if has_mark(self.command):
            raise ToolError(
                "The command holds a redaction mark, so it was not run. The mark stands for a secret that "
                "you were not shown, and must not end up in a file. Leave it out."
            )
        need = Need(
            "host" if self.on_host else "shell", self.command, context.shell.starting_folder(self.on_host)
        )
        return Prepared(title=self.command.strip().partition("\n")[0], needs=[need], command=self.command)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        shell, before = context.shell, context.shell.cwd
        if self.background:
            job = await shell.run_in_background(
                context.step, self.command, _FIRST_LOOK, context.emit, self.on_host
            )
            return await progress(context, context.step, job)
        seconds = min(self.timeout, MAX_SECONDS)
        job, timed_out = await shell.run(context.step, self.command, seconds, context.emit, self.on_host)
        result = await progress(context, context.step, job)
        cwd = printable(context.files.workspace.display(shell.cwd))
        text = result.text
        if timed_out:
            text += f"\n[Timed out after {seconds:g} s and killed. Raise timeout, or set background.]"
        if shell.cwd != before:
            text += f"\n[The shell's folder is now {printable(str(shell.cwd))}.]"
        return Result(text, result.ok and not timed_out, {**result.details, "cwd": cwd})


async def progress(context: Context, step: int, job: Job) -> Result:
    """What a command has printed since the model last heard of it, and how it stands."""
    exit = job.exit
    output = await asyncio.to_thread(context.shell.output, step)
    excerpt = output.excerpt(job.reported)
    lines = [excerpt or ("[No new output.]" if job.reported else "[No output.]")]
    job.reported = output.size
    if job.spool.failure:
        lines.append(f"[Some output could not be saved, and is missing: {job.spool.failure.strerror}.]")
    if exit is None:
        lines.append(f"[Still running. Poll or stop it with command_output(step={step}).]")
        return Result("\n".join(lines))
    lines.append(f"[exit code {exit.code}]")
    if exit.code == _NOT_FOUND and (names := _MISSING.findall(excerpt)):
        lines.append(job.sandbox.missing_program_hint(names[-1]))
    return Result("\n".join(lines), exit.code == 0, {"exit_code": exit.code})
