"""The base class of extensions, with the points at which they join the loop and the tool pipeline."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

if TYPE_CHECKING:
    from agent_tui.config.loader import Config
    from agent_tui.models.protocol import Model
    from agent_tui_sandboxes.git.state import GitState
    from agent_tui_sessions.events import ToolFinished, UserMessage
    from agent_tui_sessions.journal import Journal
    from agent_tui_sessions.state import Step
    from agent_tui_tools.base import Prepared, Tool

    from .approvals import Approvals
    from .budgets import Budgets
    from .event_bus import EventBus
    from .inbox import Inbox
    from .model_calls import ModelCaller
    from .tool_environment import ToolEnvironment


@dataclass(frozen=True)
class Parts:
    """The objects that make up one agent, which the loop and the extensions share."""

    config: "Config"
    folder: Path  # the project's own state, outside the workspace
    journal: "Journal"
    tool_env: "ToolEnvironment"
    approvals: "Approvals"
    budgets: "Budgets"
    caller: "ModelCaller"
    inbox: "Inbox"  # its `notes` reach the model before the next request
    bus: "EventBus"
    model: "Model"  # for embeddings; a chat request goes through `caller`
    parent: "Parts | None" = None  # set for a sub-agent
    git_state: "Awaitable[GitState | None] | None" = None  # already being read, for the first prompt
    extensions: list["Extension"] = field(default_factory=list)

    async def close(self) -> None:
        """Closes the extensions, then the tool environment, each even if an earlier one fails."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.tool_env.close)
            for extension in self.extensions:
                stack.push_async_callback(extension.close)


@dataclass(frozen=True)
class PreparedCall:
    """A tool call whose arguments are parsed and whose effects are worked out, but which has not run."""

    step: "Step"
    tool: "Tool"
    prepared: "Prepared"
    preface: str = ""  # tells the model how the call differs from the one that it made
    is_early: bool = False  # it is a command that only reads, and runs ahead of the first checkpoint


class Extension:
    """An optional feature. Each method does nothing unless overridden; those in a turn may raise `Halt`.

    The constructor adds the feature's tools to `parts.tool_env.registry`, and must not block. A tool reaches
    its extension through `Context.service`.
    """

    rule_name: ClassVar[str] = "extension"  # stored as the rule of a call that `before_tool` stops

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.settings = parts.config.settings

    @property
    def in_parent(self) -> Self | None:
        """For a sub-agent, the parent agent's extension of the same class."""
        others = self.parts.parent.extensions if self.parts.parent else ()
        return next((it for it in others if isinstance(it, type(self))), None)

    @property
    def job_count(self) -> int:
        """How many things it has at work in the background, apart from the agent's own commands."""
        return 0

    def allow_background(self, wake: Callable[[], None]) -> None:
        """Called if work may outlast a turn. `wake` has the agent's last answer checked again."""

    def start(self) -> None:
        """Begins background work, once the session is open. A sub-agent's extensions are not started."""

    async def prompt_section(self) -> str:
        """Text for the system prompt. It stays as it is until the conversation is summarised."""
        return ""

    def declared_tools(self) -> Sequence[str]:
        """On-demand tools that the next request should declare without being asked."""
        return ()

    def withheld_tools(self) -> Collection[str]:
        """Tools that the model may not call next. It only applies where replies must follow a schema."""
        return ()

    async def on_message(self, message: "UserMessage") -> None:
        """Called before the model first sees a message from the user."""

    async def before_tool(self, call: PreparedCall) -> str | None:
        """Called after the rules and the user have allowed a call. Return a reason to stop it."""
        return None

    async def after_tool(self, call: PreparedCall, result: "ToolFinished") -> str:
        """Text to add to the result. Called before the checkpoint that ends the step."""
        return ""

    async def before_request(self) -> None:
        """Called when every call has its result, just before the model is asked."""

    async def before_compact(self) -> None:
        """Called between turns, before a summary that the user has asked for."""

    async def on_answer(self) -> str | None:
        """Called when the model has answered. Return an objection to make the turn go on."""
        return None

    async def close(self) -> None:
        """Releases the extension's resources. Called before the sandbox closes."""
