"""A model that follows a script, for the demo and for tests."""

import asyncio
import inspect
import itertools
import json
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from agent_tui_sessions.records import ToolCall, Usage

from .protocol import DeltaKind, ModelError, OnDelta, Reply, Request
from .token_estimates import estimate_usage

ScriptEntry = Reply | ModelError | Callable[[Request], Reply | Awaitable[Reply]]

_call_numbers = itertools.count(1)


def say(text: str = "Finished.") -> Reply:
    return Reply(text=text)


def call(tool: str, /, **arguments: object) -> Reply:
    made = ToolCall(id=f"call_{next(_call_numbers)}", name=tool, arguments=json.dumps(arguments))
    return Reply(calls=[made], finish="tool_calls")


class ScriptedModel:
    """A `Model` that gives the scripted replies in order, and records the requests."""

    def __init__(self, replies: Iterable[ScriptEntry] = (), delay: float = 0) -> None:
        self.replies = deque(replies)
        self.requests: list[Request] = []
        self._delay = delay  # seconds for each word

    async def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        self.requests.append(request)
        line = self.replies.popleft() if self.replies else say()
        answer = line(request) if callable(line) else line
        reply = await answer if inspect.isawaitable(answer) else answer
        if isinstance(reply, ModelError):
            raise reply
        await self._stream("reasoning", reply.reasoning, on_delta)
        await self._stream("text", reply.text, on_delta)
        return replace(reply, usage=estimate_usage(request, reply)) if reply.usage == Usage() else reply

    async def close(self) -> None:
        """There is nothing to release."""

    async def _stream(self, kind: DeltaKind, text: str, on_delta: OnDelta) -> None:
        for word in re.findall(r"\S+\s*|\s+", text):
            on_delta(kind, word)
            await asyncio.sleep(self._delay)
