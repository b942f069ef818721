"""The provider-neutral types of a model call: `Request`, `Reply`, `ModelError` and `Model`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, get_args

from agent_tui_sessions.records import ToolCall, Usage

DeltaKind = Literal["text", "reasoning", "arguments"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[str, ...] = get_args(Effort)
OnDelta = Callable[[DeltaKind, str], None]
FaultKind = Literal[
    "auth",  # a missing or wrong key
    "quota",  # no credit left
    "request",  # refused for good, such as an unknown model
    "filter",  # the provider's content filter blocked the request or the reply
    "adjusted",  # refused, but the next attempt avoids the cause
    "overflow",  # the request is larger than the model's window
    "rate_limit",
    "server",
    "connection",
    "cut",  # the stream ended early or stalled
    "empty",
    "no_tools",  # the model or its server takes no tools
    "generation",  # the provider rejected its own model's output
]


@dataclass(frozen=True, slots=True)
class Image:
    """A picture attached to a message."""

    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    images: Sequence[Image] = ()
    # An assistant message: who wrote it decides whether its reasoning can go back.
    model: str = ""
    reasoning: str = ""
    opaque: Mapping[str, Any] = field(default_factory=dict)
    calls: Sequence[ToolCall] = ()
    # A tool message: the call that it answers. Results follow their message in the order of its calls.
    call: ToolCall | None = None


@dataclass(frozen=True)
class Request:
    """All that one call of a model needs."""

    model: str
    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]] = ()  # each with `name`, `description` and `parameters`
    effort: str | None = None
    max_output_tokens: int | None = None  # a hard limit, reasoning included
    api_base: str | None = None
    context_window: int | None = None
    stall_seconds: float | None = None  # the longest silence to wait out; by default it suits the model
    session: str = ""  # the same for all requests of one conversation, and empty for a one-off
    reply_schema: Mapping[str, Any] | None = None  # a JSON schema that the server holds the reply to
    temperature: float | None = None
    template_options: Mapping[str, Any] | None = None  # for a local server's chat template


@dataclass(frozen=True)
class Reply:
    """What a model answered, and what that used."""

    text: str = ""
    reasoning: str = ""
    opaque: Mapping[str, Any] = field(default_factory=dict)
    calls: Sequence[ToolCall] = ()
    finish: Literal["stop", "tool_calls", "length", "content_filter"] = "stop"
    usage: Usage = field(default_factory=Usage)
    estimated: bool = False  # the provider reported no usage
    cost_usd: float | None = None  # where the provider itself states the cost
    vectors: Sequence[Sequence[float]] = ()  # the answer to an `EmbeddingRequest`


@dataclass(frozen=True)
class EmbeddingRequest:
    """A request for one vector for each text."""

    model: str
    texts: Sequence[str]
    api_base: str | None = None


class ModelError(Exception):
    """A call that gave nothing usable. The message names the cause and, where there is one, the fix."""

    def __init__(
        self, kind: FaultKind, message: str, retry_after: float | None = None, usage: Usage | None = None
    ) -> None:
        super().__init__(message)
        self.kind: FaultKind = kind
        self.retry_after = retry_after
        self.usage = usage  # an estimate, where the provider had begun to generate

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelError, (self.kind, str(self), self.retry_after, self.usage)


class Model(Protocol):
    """Anything that answers requests: the model process, or a script."""

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        """Makes exactly one request. Cancelling the call closes its connection."""

    async def close(self) -> None: ...
