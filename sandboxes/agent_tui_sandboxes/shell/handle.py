"""The shell handle: the only way from a tool to a command, and where its capabilities are enforced."""

import asyncio
import copy
import shutil
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..capabilities import Capabilities
from ..errors import Denied, SandboxError
from ..protocol import Command, Exit, Sandbox
from ..util import clock
from ..workspace import Workspace
from .exports import MAX_BYTES, CarriedVariables, Exports
from .job import Job
from .saved_output import SavedOutput, Spool

if TYPE_CHECKING:
    from ..layers.pool import Layer

# No one is there to use a pager, prompt or editor, and output should be unbuffered.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GH_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    "TERM": "dumb",
}
_MIN_WAIT_SECONDS = 0.1
# On a terminal, prompts and editors can be answered. pyte implements the Linux console.
_ON_TERMINAL = {name: value for name, value in _UNATTENDED.items() if "PAGER" in name} | {"TERM": "linux"}


@dataclass
class _Shared:
    cwd: Path
    jobs: dict[int, Job] = field(default_factory=dict)  # those in the background, by step
    started: list[tuple[int, Job]] = field(default_factory=list)  # all that may still have processes
    variables: CarriedVariables = field(default_factory=CarriedVariables)


class Shell:
    """Runs commands within its capabilities, and keeps their working folder, jobs and saved output."""

    def __init__(
        self,
        workspace: Workspace,
        sandbox: Sandbox,
        host: Sandbox,
        output_folder: Path,
        redact: Callable[[str], str],
        cwd: Path | None,
        capabilities: Capabilities,
        seconds_waited: Callable[[], float] = float,
    ) -> None:
        """`seconds_waited` is a running total of waits for the user, which no time limit counts."""
        self._seconds_waited = seconds_waited
        self._workspace = workspace
        self._sandbox = sandbox
        self._host = host
        self._output_folder = output_folder
        self._redact = redact
        self._capabilities = capabilities
        self._layer: Layer | None = None
        self._is_early = False
        self._given_variables: Collection[str] | None = None
        self._keeps_variables = False
        self._shared = _Shared(cwd or workspace.start)

    def narrowed(self, capabilities: Capabilities) -> "Shell":
        shell = copy.copy(self)
        shell._capabilities = self._capabilities.within(capabilities)
        return shell

    def on_layer(self, layer: "Layer") -> "Shell":
        """A handle whose commands run on this layer, not on the real files."""
        shell = copy.copy(self)
        shell._layer = layer
        return shell

    def early(self) -> "Shell":
        """A read-only handle, for commands that run ahead of the first checkpoint."""
        shell = self.narrowed(self._capabilities.read_only())
        shell._is_early = True
        return shell

    def with_variables(self, names: Collection[str], keeps_changes: bool) -> "Shell":
        """A handle whose commands get these of the exported variables, unless they run on the host."""
        shell = copy.copy(self)
        shell._given_variables = names
        shell._keeps_variables = keeps_changes and set(self._exports) <= set(names)
        return shell

    @property
    def variables(self) -> CarriedVariables:
        return self._shared.variables

    @property
    def _exports(self) -> Exports:
        """The exported variables that this handle's next command can get."""
        return self.variables.current(read_only=not self._may_write)

    def independent(self, name: str, cwd: Path) -> "Shell":
        """A handle on the same sandbox with its own folder, jobs and step numbers. Close it after use."""
        shell = copy.copy(self)
        shell._output_folder = self._output_folder / name
        shell._shared = _Shared(cwd)
        return shell

    def at(self, folder: Path) -> "Shell":
        """A handle that shares this one's jobs but starts commands in `folder`. Its `cd` stays its own."""
        shell = copy.copy(self)
        shell._shared = replace(self._shared, cwd=folder)
        return shell

    @property
    def cwd(self) -> Path:
        """The working folder in which the last command ended."""
        return self._shared.cwd

    def move_to(self, folder: Path) -> None:
        self._shared.cwd = folder

    def starting_folder(self, on_host: bool = False) -> Path:
        """Where the next command starts. Raises `Denied` if this handle may not run one there."""
        # Mounts are all or nothing, so a handle for a part of the workspace runs no commands.
        if not (self._capabilities.exec and all(map(self._capabilities.reads, self._workspace.roots))):
            raise Denied("Commands may not be run in this mode or step.")
        if on_host and not (self._capabilities.host and self._may_write):
            raise Denied("Commands may not be run on the host in this mode or step.")
        if self._workspace.contains(self.cwd):
            return self.cwd if self.cwd.is_dir() else self._workspace.root
        # Outside the workspace, the sandbox's folders are not the host's.
        return self._workspace.root if on_host and self._sandbox.isolated else self.cwd

    async def run(
        self,
        step: int,
        command: str,
        seconds: float,
        emit: Callable[[str], None],
        on_host: bool = False,
        may_go_on: bool = False,
    ) -> tuple[Job, bool]:
        """Runs a command to its end. Gives the job, and whether it had to be killed after `seconds`.

        With `may_go_on` it moves to the background instead, except on a layer, which ends with its step.
        """
        job = await self._start(step, command, emit, on_host)
        async with _stopped_if_cancelled(job):
            exit = await self._wait(job, seconds)
        if exit is not None:
            self._carry_over(job, exit)
        elif may_go_on and not self._layer:
            self._shared.jobs[step] = job
            job.spool.emit = None
        else:
            await job.stop()
            return job, True
        return job, False

    async def _wait(self, job: Job, seconds: float) -> Exit | None:
        deadline = clock.now() - self._seconds_waited() + seconds
        while (exit := await job.wait(seconds)) is None:
            if (left := deadline + self._seconds_waited() - clock.now()) <= 0:
                break
            seconds = max(left, _MIN_WAIT_SECONDS)
        return exit

    def _carry_over(self, job: Job, exit: Exit) -> None:
        if not job.on_host or self._workspace.contains(exit.cwd):
            self._shared.cwd = exit.cwd
        if exit.exports is None or not self._keeps_variables:
            return
        if not self.variables.keep(exit.exports, job.command.read_only, job.command.text, self._redact):
            job.remark = f"Its exports do not carry over: all together may have {MAX_BYTES:,} bytes."

    async def run_in_background(
        self,
        step: int,
        command: str,
        seconds: float,
        emit: Callable[[str], None],
        on_host: bool = False,
        terminal: bool = False,
    ) -> Job:
        """Starts a command, and watches it for up to `seconds`, in case it fails at once or prompts."""
        job = self._shared.jobs[step] = await self._start(step, command, emit, on_host, terminal)
        async with _stopped_if_cancelled(job):
            await job.wait_for_prompt(seconds)
        job.spool.emit = None
        return job

    async def send_input(self, job: Job, text: str, seconds: float) -> None:
        """Types into a job's terminal, and waits for up to `seconds` for its next prompt."""
        self.starting_folder(job.on_host)  # raises unless this handle may run commands there
        if not (self._may_write or job.command.read_only):
            raise Denied("That command can write, so it takes no input in this mode or step.")
        await job.sandbox.refresh()  # as for a new command, secret files that are new must be hidden first
        if job.terminal and text and not job.has_ended:
            job.terminal.type(text)
        await job.wait_for_prompt(seconds)

    def job(self, step: int) -> Job | None:
        """The background command that this process started at a step."""
        return self._shared.jobs.get(step)

    @property
    def has_jobs(self) -> bool:
        """Whether a background command is still running."""
        return any(not job.has_ended for job in self._shared.jobs.values())

    @property
    def job_count(self) -> int:
        """How many steps have left something running, as far as is known without asking the sandbox."""
        jobs = self._shared.jobs
        return sum(
            step in jobs or job.has_left_children for step, job in self._shared.started if not job.is_over
        )

    @property
    def running(self) -> dict[int, Job]:
        """The commands that had a process when `running_steps` last looked, by step."""
        return dict(self._shared.started)

    async def running_steps(self) -> set[int]:
        """The steps that still have a process: a background command, or a child left behind."""
        started = self._shared.started
        ended = {job for _, job in list(started) if not await job.has_processes()}
        started[:] = [(step, job) for step, job in started if job not in ended]
        return {step for step, _ in started}

    async def stop(self, steps: Collection[int], why: str = "by an undo") -> None:
        """Ends every process that these steps have left running."""
        await asyncio.gather(*(job.stop(why) for step, job in self._shared.started if step in steps))

    def output(self, step: int) -> SavedOutput:
        return SavedOutput.load(self._output_folder / str(step), step)

    def partial_output(self, step: int) -> str:
        """The head and tail of a step's saved output, even if an earlier agent-tui process ran it."""
        return self.output(step).excerpt()

    async def close(self) -> None:
        """Ends whatever still runs. The sandboxes are left to whoever opened them."""
        await self.running_steps()
        jobs = {*self._shared.jobs.values(), *(job for _, job in self._shared.started)}
        self._shared.jobs = {}
        await asyncio.gather(*(job.stop() for job in jobs), return_exceptions=True)

    @property
    def _may_write(self) -> bool:
        return all(map(self._capabilities.writes, self._workspace.roots))

    def _given_exports(self) -> Exports | None:
        names = self._given_variables
        return None if names is None else {name: it for name, it in self._exports.items() if name in names}

    async def _start(
        self, step: int, text: str, emit: Callable[[str], None], on_host: bool, terminal: bool = False
    ) -> Job:
        command = Command(
            text,
            self.starting_folder(on_host),
            not self._may_write,
            _ON_TERMINAL if terminal else _UNATTENDED,
            layer=self._layer,
            is_early=self._is_early,
            exports=None if on_host else self._given_exports(),
            terminal=terminal,
        )
        if self._may_write:
            self.variables.read_only_values = None
        sandbox = self._host if on_host else self._sandbox
        folder = self._output_folder / str(step)
        # After a rewind, a step's number may be used again.
        if earlier := self._shared.jobs.pop(step, None):
            await earlier.stop()
        await self.running_steps()  # forgets the jobs that have ended
        shutil.rmtree(folder, ignore_errors=True)
        spool = Spool(folder, self._redact, emit)
        try:
            job = await _spawn(command, sandbox, spool)
        except BaseException:
            await spool.close()
            raise
        job.on_host = on_host
        self._shared.started.append((step, job))
        return job


async def _spawn(command: Command, sandbox: Sandbox, spool: Spool) -> Job:
    if not command.terminal:
        return Job(command, await sandbox.spawn(command, spool.feed), spool, sandbox, None)
    from .terminal.screen import Terminal  # loads pyte

    controls = command.controls
    terminal = Terminal(spool.feed, lambda keys: controls.send(keys) if controls.send else None)
    process = await sandbox.spawn(command, terminal.feed)
    if controls.send is None:
        await process.kill()
        raise SandboxError(f"The {sandbox.kind} sandbox has no terminals. Run the command without one.")
    return Job(command, process, spool, sandbox, terminal)


@asynccontextmanager
async def _stopped_if_cancelled(job: Job) -> AsyncIterator[None]:
    try:
        yield
    except asyncio.CancelledError:
        await asyncio.shield(job.stop())
        raise
