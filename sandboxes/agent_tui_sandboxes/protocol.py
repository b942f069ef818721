"""What every sandbox adapter offers, and what it is built from."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from .backends.profiles import SandboxProfile
from .checkpoints.tracking.write_log import WriteLog
from .workspace import Workspace

WRITERS_STOPPED = "Plan mode is read-only, so any background commands from before it have been stopped."


@dataclass(frozen=True)
class Command:
    text: str
    cwd: Path
    read_only: bool = False  # run it where the workspace is mounted read-only
    variables: Mapping[str, str] = field(default_factory=dict)
    by_user: bool = False  # what it writes is no work of the agent's


@dataclass(frozen=True)
class Exit:
    code: int  # 128 + N after signal N
    cwd: Path  # where the command's shell ended
    # Asks whether the command's process group lives on, which `Process.kill` would end.
    has_children: Callable[[], Awaitable[bool]] | None = field(default=None, compare=False, repr=False)


class Process(Protocol):
    async def wait(self) -> Exit:
        """Returns once the shell has exited and its output is delivered, even if a child lives on."""

    async def kill(self) -> None:
        """Ends the command's whole process group, and returns when it is gone."""


class Network(Protocol):
    """The only way out of a sandbox: a relay inside it, whose standard streams lead to the host."""

    @property
    def variables(self) -> Mapping[str, str]:
        """The proxy settings that commands get."""

    def relay_command(self, python: str | None) -> Sequence[str]:
        """Starts the relay. `python` is an interpreter that is known to run inside the sandbox."""

    async def attach(self, reader: asyncio.StreamReader, write: Callable[[bytes], None]) -> None:
        """Takes over a new relay's output and input. Returns once it listens, and serves it until EOF."""


class Sandbox(Protocol):
    kind: str  # docker, bwrap, local, none, or a plugin's name
    isolated: bool

    def describe(self) -> str:
        """A sentence or two for the model about where its commands run."""

    def missing_program_hint(self, name: str) -> str:
        """Says that a program is not there, and how the user can supply it."""

    async def suggested_setup(self) -> str | None:
        """The command that installs the project's dependencies, while an image's own copy is empty."""

    async def start(self, read_only: bool = False) -> None:
        """Gets ready ahead of the first command. `spawn` does so itself if need be."""

    async def refresh(self) -> None:
        """Hides secret files that have appeared since the start. If any have, background jobs end."""

    async def stop_writers(self) -> None:
        """Ends whatever is left running by commands that could write."""

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        """Starts a command with no input. Its output and errors arrive interleaved."""

    async def close(self) -> None:
        """Ends everything that was started."""


def _ignore(_: str) -> None:
    pass


@dataclass(frozen=True)
class SandboxSpec:
    workspace: Workspace
    state_folder: Path  # the project's own, outside the workspace: package caches and the like
    profile: SandboxProfile = field(default_factory=SandboxProfile)
    network: Network | None = None
    # Given the folders that get mounted, the secret files in them. It may block.
    find_hidden: Callable[[Sequence[Path]], Sequence[Path]] = lambda _: ()
    private: Sequence[Path] = ()  # our own config and data: never visible, even under a mounted folder
    on_progress: Callable[[str], None] = _ignore  # for the user, such as an image's download; "" clears it
    on_notice: Callable[[str], None] = _ignore  # for the user and the model, such as a replaced container
    writes: WriteLog | None = None  # where to tell what commands write, for undo
    find_unsaved: Callable[[], Sequence[Path]] = tuple  # what no checkpoint holds, to be made read-only
