"""What a tool is: its arguments, a `prepare` without side effects, and a `run`."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from pydantic import BaseModel, ConfigDict

from agent_tui_sandboxes.needs import Need

if TYPE_CHECKING:
    from agent_tui_sandboxes.files.handle import Files
    from agent_tui_sandboxes.git.commit import Committer
    from agent_tui_sandboxes.shell.handle import Shell

    from .editing.file_change import FileTool
    from .registry import Registry


S = TypeVar("S")


class ToolError(Exception):
    """The call cannot be carried out. The message tells the model what to do instead."""


@dataclass(frozen=True)
class Context:
    """All that a tool can reach. The handles are already narrowed to what the call may do."""

    step: int
    files: "Files"
    shell: "Shell"
    committer: "Committer"
    registry: "Registry"
    seen: Mapping[str, str]  # path: hash of the content that the model last read or wrote
    emit: Callable[[str], None]  # shows output while the call runs
    publish: Callable[[int], Awaitable[int]] | None = None  # puts a sandbox's port on the host's loopback
    answer: str = ""  # what the person replied, where the call put a question
    services: Sequence[object] = ()

    def service(self, kind: "Callable[..., S]") -> S:
        """What the application offers under this abstract class, such as memory or delegation."""
        assert isinstance(kind, type)
        for service in self.services:
            if isinstance(service, kind):
                return cast(S, service)
        raise ToolError("This tool is not available in this session.")


@dataclass(frozen=True)
class Prepared:
    """What a call would do. This is what rules judge, what a person approves and what then runs."""

    title: str  # one line: the path, the pattern or the command
    needs: Sequence[Need] = ()
    diff: str = ""
    command: str = ""
    hashes: Mapping[str, str | None] = field(default_factory=dict)  # None for a file that does not exist
    text: str = ""  # Markdown that an approval shows, where there is no diff or command
    is_question: bool = False  # put to a person whatever the mode and the allow rules
    why_asked: str = "The agent asks you."
    choices: Sequence[str] = ()
    payload: Any = None  # the tool's own, handed on to `run`


@dataclass(frozen=True)
class Picture:
    """A PNG, JPEG, GIF or WebP image for the model. One that it cannot be shown is left out, with a note."""

    name: str
    data: bytes


@dataclass(frozen=True)
class Result:
    text: str  # for the model
    ok: bool = True
    details: Mapping[str, Any] = field(default_factory=dict)  # plain data, for the interface and the log
    seen: Mapping[str, str] = field(default_factory=dict)
    images: Sequence[Picture] = ()


class Tool(BaseModel):
    """A subclass's fields are the arguments, and its docstring is what the model reads."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    tool_name: ClassVar[str]
    read_only: ClassVar[bool] = False  # such calls skip checkpoints and run side by side
    on_demand: ClassVar[bool] = False  # listed by name until `get_tool_schema` declares it
    # Keeps its own record and checkpoints, and so can go on after a pause or a crash.
    resumable: ClassVar[bool] = False

    @abstractmethod
    async def prepare(self, context: Context) -> Prepared: ...

    @abstractmethod
    async def run(self, context: Context, prepared: Prepared) -> Result: ...

    def runs_in_parallel(self, context: Context) -> bool:
        return self.read_only

    def parts(self, prepared: Prepared) -> "Sequence[FileTool]":
        """The `edit_file` and `write_file` calls that this one amounts to, for their rules and hooks."""
        return ()

    def keep_hunks(self, prepared: Prepared, hunks: Sequence[int]) -> Prepared:
        """The same call with only these hunks of its diff, counted from 0."""
        raise ToolError(f"{self.tool_name} cannot be approved in part.")
