"""Asks a model for tool calls in the way that works for it: through the API, or as text."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from agent_tui.models.protocol import Model, ModelError, OnDelta, Reply, Request

from .forms import TEXT_ID
from .parser import find_calls
from .prompt import as_text, tool_guide
from .reasoning import split_reasoning
from .stream import StreamFilter

ToolCallMode = Literal["auto", "native", "text"]


class TextCallAdapter:
    """Wraps a model. Whichever way the calls came, they are in the reply's `calls`."""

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
        self._told: set[str] = set()

    def switch(self, model: str, why: str) -> None:
        if self._mode == "auto":
            self._in_text.add(model)
            self._tell(model, f"{model} {why}, so tools are described to it in text from here on.")

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        in_text = bool(request.tools) and (self._mode == "text" or request.model in self._in_text)
        stream = StreamFilter(on_delta)
        reply = split_reasoning(await self._ask(request, in_text, stream))
        if not reply.text.strip() and not reply.calls and reply.finish == "stop":
            raise ModelError("empty", f"{request.model}: The reply was only reasoning.", usage=reply.usage)
        if request.tools and not reply.calls and reply.finish != "content_filter":
            reply = self._with_calls(request, reply, in_text)
        stream.finish(reply.text)
        return reply

    async def close(self) -> None:
        await self._model.close()

    async def _ask(self, request: Request, in_text: bool, on_delta: OnDelta) -> Reply:
        if in_text:
            request = replace(
                request, messages=as_text(request.messages, tool_guide(request.tools)), tools=()
            )
        try:
            return await self._model.complete(request, on_delta)
        except ModelError as error:
            if error.kind != "no_tools":
                raise
            if self._mode != "auto":
                raise ModelError("request", f"{error} Use --tool-calls text or auto.") from None
            self.switch(request.model, "is refused tools by its server")
            raise ModelError("generation", str(error)) from None  # which is tried again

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
        finish = "tool_calls" if reply.finish == "stop" else reply.finish
        return replace(reply, text=found.prose, calls=found.calls, finish=finish)

    def _after_unexpected_call(self, request: Request) -> None:
        """One slip by a model whose native calls work is no reason to give them up."""
        earlier = (call for it in request.messages if it.model == request.model for call in it.calls)
        if any(not call.id.startswith(TEXT_ID) for call in earlier):
            self._tell(request.model, f"{request.model} wrote a tool call as text. It is taken as a call.")
        else:
            self.switch(request.model, "writes its tool calls as text")

    def _tell(self, model: str, text: str) -> None:
        if model not in self._told:
            self._told.add(model)
            self._notify(text)
