"""Asks a model for tool calls in the way that works for it: through the API, or as text."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal

from agent_tui.models.protocol import DeltaKind, Model, ModelError, OnDelta, Reply, Request

from ..catalog import Abilities
from . import actions, file_blocks
from .actions import ActionStream
from .formats import TEXT_ID
from .parser import find_calls
from .prompt import as_text, tool_guide
from .stream import StreamFilter, split_reasoning

ToolCallMode = Literal["auto", "native", "text"]

SMALL_OUTPUT = 4096  # tokens. A small model that has begun to repeat itself would go on until the window ends
LOCAL_STALL_SECONDS = 900  # reading a long prompt is silent

_USUAL = Abilities()
_NO_SCHEMA = re.compile("response.format|json.schema|grammar", re.IGNORECASE)


class TextCallAdapter:
    """Wraps a model so that its tool calls end up in the reply's `calls`, even if written as text."""

    def __init__(
        self,
        model: Model,
        mode: ToolCallMode = "auto",
        notify: Callable[[str], None] = lambda text: None,
        is_tool: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """`is_tool` knows the names that a call may have besides those that a request declares."""
        self._model = model
        self._mode = mode
        self._notify = notify
        self._is_tool = is_tool
        self._in_text: set[str] = set()
        self._without_schema: set[str] = set()
        self._told: set[str] = set()

    async def complete(
        self,
        request: Request,
        on_delta: OnDelta,
        abilities: Abilities = _USUAL,
        withheld: Collection[str] = (),
    ) -> Reply:
        if request.tools and not abilities.native_calls:
            self._switch(request.model, "has no native tool calls")
        in_text = bool(request.tools) and (self._mode == "text" or request.model in self._in_text)
        request = _tuned(request, abilities)
        stream: ActionStream | StreamFilter
        if in_text and abilities.is_small and abilities.server and request.model not in self._without_schema:
            stream, sent = ActionStream(on_delta), actions.as_request(request, abilities.server, withheld)
        else:
            stream, sent = StreamFilter(on_delta), _as_tagged(request) if in_text else request
        reply = split_reasoning(await self._ask(sent, stream))
        if request.tools and not reply.calls and reply.finish != "content_filter":
            action = await self._action(sent, reply, on_delta) if sent.reply_schema else None
            reply = action or self._with_calls(request, reply, in_text)
        if not reply.text.strip() and not reply.calls and reply.finish == "stop":
            raise ModelError("empty", f"{request.model}: The reply was only reasoning.", usage=reply.usage)
        stream.finish(reply.text)
        return replace(reply, finish="tool_calls") if reply.calls and reply.finish == "stop" else reply

    async def close(self) -> None:
        await self._model.close()

    def _switch(self, model: str, why: str) -> None:
        if self._mode == "auto":
            self._in_text.add(model)
            self._tell(model, f"{model} {why}, so tools are described to it in text.")

    async def _ask(self, request: Request, on_delta: OnDelta) -> Reply:
        try:
            return await self._model.complete(request, on_delta)
        except ModelError as error:
            if error.kind == "no_tools" and self._mode == "auto":
                self._switch(request.model, "is refused tools by its server")
            elif error.kind == "no_tools":
                raise ModelError("request", f"{error} Use --tool-calls text or auto.") from None
            elif (
                request.reply_schema and error.kind in ("request", "server") and _NO_SCHEMA.search(str(error))
            ):
                self._without_schema.add(request.model)
            else:
                raise
            raise ModelError("generation", str(error)) from None  # which is tried again

    async def _action(self, sent: Request, reply: Reply, on_delta: OnDelta) -> Reply | None:
        action = actions.read_reply(reply)
        if action is None or not file_blocks.lacks_content(action):
            return action
        request = file_blocks.content_request(sent, reply.text, action.calls[0])

        def on_content(kind: DeltaKind, text: str) -> None:
            on_delta("arguments" if kind == "text" else kind, text)

        block = split_reasoning(await self._ask(request, on_content))
        if file_blocks.is_unreadable(block, action.calls[0]):
            block = await self._ask(replace(request, reply_schema=file_blocks.CONTENT_SCHEMA), on_content)
        return file_blocks.with_content(action, block)

    def _with_calls(self, request: Request, reply: Reply, in_text: bool) -> Reply:
        declared = {tool["name"] for tool in request.tools}
        found = find_calls(reply.text, lambda name: name in declared or self._is_tool(name), in_text)
        if found is None:
            return reply
        if self._mode == "native":
            problem = (
                "The reply is a tool call written as text. To have such calls run, use --tool-calls auto."
            )
            raise ModelError("generation", f"{request.model}: {problem}", usage=reply.usage)
        if not in_text:
            self._after_unexpected_call(request)
        return replace(reply, text=found.prose, calls=found.calls)

    def _after_unexpected_call(self, request: Request) -> None:
        """Switches the model to calls in text, unless it has made native calls that worked."""
        earlier = (call for it in request.messages if it.model == request.model for call in it.calls)
        if any(not call.id.startswith(TEXT_ID) for call in earlier):
            self._tell(request.model, f"{request.model} wrote a tool call as text. It is taken as a call.")
        else:
            self._switch(request.model, "writes its tool calls as text")

    def _tell(self, model: str, text: str) -> None:
        if model not in self._told:
            self._told.add(model)
            self._notify(text)


def _as_tagged(request: Request) -> Request:
    return replace(request, messages=as_text(request.messages, tool_guide(request.tools)), tools=())


def _tuned(request: Request, abilities: Abilities) -> Request:
    """Adjusts the stall timeout for a local server, and the output limit for a small model."""
    if not abilities.server:
        return request
    request = replace(request, stall_seconds=request.stall_seconds or LOCAL_STALL_SECONDS)
    if not abilities.is_small:
        return request
    limit = min(request.max_output_tokens or SMALL_OUTPUT, SMALL_OUTPUT)
    return replace(request, max_output_tokens=limit)
