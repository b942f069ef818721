"""Takes the sandbox's place on a machine that has neither Docker nor bubblewrap."""

from collections.abc import Callable

from ..errors import Denied
from ..protocol import Command, Process, SandboxSpec
from .local import LocalSandbox


class NoSandbox:
    """Refuses every command, so that code which counts on isolation runs nothing by mistake.

    Commands that were approved for the host run through `approved`.
    """

    kind = "none"
    isolated = False

    def __init__(self, spec: SandboxSpec, hints: str) -> None:
        self.approved = LocalSandbox(spec)
        self.hints = hints  # how the user can get a sandbox

    def describe(self) -> str:
        return (
            "This machine has no sandbox. Every command runs directly on it, with the user's rights and "
            "network, and needs the user's approval; on_host changes nothing. Read, search and edit with "
            "the file tools, and keep commands for what only they can do, such as running tests."
        )

    def missing_program_hint(self, name: str) -> str:
        return self.approved.missing_program_hint(name)

    async def suggested_setup(self) -> str | None:
        return None

    async def start(self, read_only: bool = False) -> None:
        await self.approved.start()

    async def refresh(self) -> None:
        """Nothing is hidden from a command on the host."""

    async def stop_writers(self) -> None:
        await self.approved.stop_writers()

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        raise Denied("There is no sandbox to run it in.")

    async def close(self) -> None:
        await self.approved.close()
