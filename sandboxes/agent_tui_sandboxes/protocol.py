"""The interface that every sandbox implements, and the settings that one is opened with."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from .backends.profiles import SandboxProfile
from .checkpoints.tracking.write_log import WriteLog
from .workspace import Workspace

if TYPE_CHECKING:
    from .git.private.folders import PrivateGit
    from .layers.pool import Layer

WRITERS_STOPPED = "Plan mode is read-only, so any background commands from before it have been stopped."


@dataclass
class Controls:
    """Ways to reach a running command. A sandbox fills in those that it has when it starts the command."""

    send: Callable[[bytes], None] | None = None  # types into its terminal
    listening_ports: Callable[[], Awaitable[set[int]]] | None = None  # the TCP ports of its whole sandbox


@dataclass(frozen=True)
class Command:
    """A shell command to run in a sandbox."""

    text: str
    cwd: Path
    read_only: bool = False  # run it where the workspace is mounted read-only
    variables: Mapping[str, str] = field(default_factory=dict)
    by_user: bool = False  # its writes do not count as the agent's changes
    layer: "Layer | None" = field(default=None, kw_only=True)  # run it there, not on the real files
    # It only reads, ahead of the first checkpoint. It is read-only, but has the writable sandbox's $HOME.
    is_early: bool = field(default=False, kw_only=True)
    # What earlier commands exported, with None for what they unset. If given, `Exit.exports` is reported.
    exports: Mapping[str, str | None] | None = field(default=None, kw_only=True, repr=False)
    terminal: bool = field(default=False, kw_only=True)  # run it on a pseudo-terminal
    controls: Controls = field(default_factory=Controls, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class Exit:
    """How a command ended."""

    code: int  # 128 + N after signal N
    cwd: Path  # where the command's shell ended
    # Tells whether the command's process group still has processes, which `Process.kill` would end.
    has_children: Callable[[], Awaitable[bool]] | None = field(default=None, compare=False, repr=False)
    exports: Mapping[str, str | None] | None = field(default=None, repr=False)  # None if unchanged or unknown
    is_lost: bool = field(default=False, compare=False)  # it ended because its sandbox did


class Process(Protocol):
    """A command that a sandbox has started."""

    async def wait(self) -> Exit:
        """Returns once the shell has exited and its output is delivered, even if a child lives on."""

    async def kill(self) -> None:
        """Ends the command's whole process group, and returns when it is gone."""


class Network(Protocol):
    """A sandbox's network access: a relay inside it, whose standard streams are connected to the host."""

    @property
    def variables(self) -> Mapping[str, str]:
        """The proxy settings that commands get."""

    @property
    def files(self) -> Mapping[Path, str]:
        """The package managers' settings files, by their path in the sandbox."""

    def authorities(self) -> Sequence[str]:
        """More certificate authorities for commands to trust, as PEM. Blocking."""

    def relay_command(self, python: str | None) -> Sequence[str]:
        """The command that starts the relay. `python` is an interpreter known to run in the sandbox."""

    async def attach(self, reader: asyncio.StreamReader, write: Callable[[bytes], None]) -> None:
        """Connects to a new relay's output and input. Returns once it listens, and serves it until EOF."""


class Sandbox(Protocol):
    """A place where commands run. Docker, bubblewrap, the host and plugins all implement this."""

    kind: str  # docker, bwrap, local, none, or a plugin's name
    isolated: bool

    def describe(self) -> str:
        """A sentence or two for the model about where its commands run."""

    def missing_program_hint(self, name: str) -> str:
        """A message that says that a program is missing, and how the user can supply it."""

    async def suggested_setup(self) -> str | None:
        """The command that installs the project's dependencies, if the image does not have them yet."""

    async def start(self, read_only: bool = False) -> None:
        """Starts the sandbox ahead of the first command. Optional: `spawn` starts it if needed."""

    async def refresh(self) -> None:
        """Hides secret files that have appeared since the start. If any have, background jobs end."""

    async def stop_writers(self) -> None:
        """Stops all processes left running by commands that had write access."""

    async def spawn(self, command: Command, on_output: Callable[[bytes], None]) -> Process:
        """Starts a command with no input. Its output and errors arrive interleaved."""

    async def close(self) -> None:
        """Ends everything that was started."""


def _ignore(_: str) -> None:
    pass


@dataclass(frozen=True)
class SandboxSpec:
    """The settings and callbacks that a sandbox is opened with."""

    workspace: Workspace
    state_folder: Path  # per project, outside the workspace: package caches and the like
    profile: SandboxProfile = field(default_factory=SandboxProfile)
    network: Network | None = None
    # Returns the secret files in the given folders, which are about to be mounted. It may block.
    find_hidden: Callable[[Sequence[Path]], Sequence[Path]] = lambda _: ()
    # Returns each `.git` and `.agent-tui` that `find_hidden` has just seen. Without it, the sandbox looks.
    find_protected: Callable[[], Sequence[Path]] | None = field(default=None, kw_only=True)
    # Whether commands may read, though not change, a file that `find_hidden` returns.
    is_exposed: Callable[[Path], bool] = field(default=lambda _: False, kw_only=True)
    private: Sequence[Path] = ()  # our own config and data: never visible, even under a mounted folder
    on_progress: Callable[[str], None] = _ignore  # for the user, such as an image's download; "" clears it
    on_notice: Callable[[str], None] = _ignore  # for the user and the model, such as a replaced container
    writes: WriteLog | None = None  # records the files that commands write, for undo
    find_unsaved: Callable[[], Sequence[Path]] = tuple  # paths in no checkpoint, to mount read-only
    git: "PrivateGit | None" = field(default=None, kw_only=True)  # without it, git's folders are read-only
    uses_layers: Callable[[], bool] = bool  # if so at a start, /tmp is a folder that layers can share
