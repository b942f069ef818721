"""Gets the sandbox and the first checkpoint ready while the user types and the model thinks."""

import asyncio
from collections import deque
from contextlib import suppress

from agent_tui.util.text import clip, one_line
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.protocol import Command
from agent_tui_sandboxes.shell.saved_output import output_text
from agent_tui_sessions.events import ApprovalRequested, Note

from .changes.early_reads import reads_first
from .extension import Extension, Parts
from .signals import Notice, Progress

REGISTRIES = "net(registries)"
_CHECKPOINT_WAIT_SECONDS = 1.0


class Startup(Extension):
    """Starts the sandbox and the first checkpoint in the background, and offers to install dependencies."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._journal = parts.journal
        self._tool_env = parts.tool_env
        self._approvals = parts.approvals
        self._bus = parts.bus
        self._sandbox = asyncio.create_task(self._start_sandbox())
        self._checkpoint = asyncio.create_task(self._snapshot())
        self._offered = False

    async def _start_sandbox(self) -> None:
        if reads_first(self._tool_env, self.parts.config):
            await asyncio.wait([self._checkpoint], timeout=_CHECKPOINT_WAIT_SECONDS)
        try:
            await self._tool_env.sandbox.start(read_only=self.settings.mode == "plan")
        except SandboxError as error:
            self._bus.publish(Notice(str(error), "error"))

    async def _snapshot(self) -> str | None:
        try:
            return (await self._tool_env.checkpoints.snapshot()).id
        except (SandboxError, OSError):
            return None  # the next step that needs a checkpoint stops the run and says why

    async def log_background_work(self, before_turn: bool = False) -> None:
        # The next step that needs a checkpoint stops the run and says why.
        with suppress(SandboxError, OSError):
            await self._tool_env.recorder.flush(self._journal, before_turn)

    async def before_turn(self) -> None:
        await self.log_background_work(before_turn=True)
        # A quick start goes on while the model thinks. A set-up command may still write to the workspace.
        if self._tool_env.starts_slowly:
            await asyncio.shield(self._sandbox)
        await asyncio.to_thread(self._tool_env.secrets.refresh)
        await self._tool_env.sandbox.refresh()
        if self.settings.mode == "plan":
            # Not at the switch itself: cycling through the modes passes this one.
            await self._tool_env.sandbox.stop_writers()
        await self._offer_setup()

    async def before_request(self) -> None:
        await self._offer_setup()  # an approved plan leaves plan mode within a turn

    async def _offer_setup(self) -> None:
        if self.settings.mode != "plan" and not self._offered:
            self._offered = True
            if command := await self._tool_env.sandbox.suggested_setup():
                await self._offer(command)

    async def closing_checkpoint(self) -> str | None:
        """The checkpoint that ends a turn. None if a large repository's first one is still under way."""
        await self.log_background_work()
        done, _ = await asyncio.wait([self._checkpoint], timeout=_CHECKPOINT_WAIT_SECONDS)
        return await self._snapshot() if done else None

    async def close(self) -> None:
        for task in (self._sandbox, self._checkpoint):
            task.cancel()
        await asyncio.gather(self._sandbox, self._checkpoint, return_exceptions=True)

    async def _offer(self, command: str) -> None:
        lacking = f"The project's dependencies are not installed in this sandbox. `{command}` installs them."
        request = ApprovalRequested(
            step=0,
            tool="setup",
            title=command,
            why="This image does not have the project's dependencies yet. The command can reach the usual "
            "package registries, and installs into the sandbox's own volumes.",
            kind="setup",
            command=command,
        )
        if not self._approvals.attended:
            self._bus.publish(Notice(f"{lacking} The agent can do so with --allow '{REGISTRIES}'."))
        elif (await self._approvals.ask(request)).allowed:
            self._journal.append(Note(topic="sandbox", text=await self._install(command)))
            return
        self._journal.append(Note(topic="sandbox", text=lacking))

    async def _install(self, command: str) -> str:
        policy = self._approvals.policy
        is_temporary = REGISTRIES not in policy.granted
        tail: deque[str] = deque(maxlen=20)

        def show(data: bytes) -> None:
            tail.append(
                output_text(data[-2000:], self._tool_env.redactor.redact) + "\n" * data.endswith(b"\n")
            )
            last_line = tail[-1].strip().rpartition("\n")[2]
            self._bus.publish(Progress(f"Installing dependencies: {one_line(last_line, 80)}"))

        process = await self._tool_env.sandbox.spawn(Command(command, self._tool_env.workspace.root), show)
        policy.grant([REGISTRIES])
        try:
            code = (await process.wait()).code
        finally:
            await process.kill()
            self._bus.publish(Progress(""))
            if is_temporary:
                policy.revoke(REGISTRIES)
        if code == 0:
            return f"The project's dependencies were installed with `{command}`."
        return f"`{command}` failed with exit code {code}:\n{clip(''.join(tail), 2000)}"
