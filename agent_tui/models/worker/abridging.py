"""Spares litellm from translating the middle of a long conversation again at every step.

Within a run of tool calls, litellm is given the opening and the last few turns. Where its request leaves
through httpx, the turns between are put back as litellm itself wrote them for earlier requests. That is done
only if all that the request shares with the last one came out the same. Otherwise nothing is sent, and
litellm is given everything.
"""

import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from agent_tui.models.protocol import ModelError

from . import release
from .history import History, Snapshot, Wire
from .target import Target

MIN_TURNS = 16  # fewer cost too little to matter
# The last two turns carry cache marks, which move. The one before them shows that nothing else does.
RECENT_TURNS = 3

# Those for which a test compares the requests. Bedrock signs its body, so it cannot be one.
_PROVIDERS = ("openai", "azure", "anthropic", "gemini", "openrouter", "deepseek")
_LISTS = ("messages", "input", "contents")
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

Answer = TypeVar("Answer")
Call = Callable[[list[Wire]], Awaitable[Answer]]


class _Differs(Exception):
    """Stops a request before it is sent."""


@dataclass(frozen=True)
class _Sent:
    """What the next request needs of the last one."""

    frame: object  # all but the turns: address, headers that name features, parameters, opening
    middle: bytes  # the JSON of the older turns' items, each followed by a comma
    turns: int  # how many those are
    next_turn: list[Wire]
    length: int  # of the history


class _Passage:
    """One call of litellm, as seen from where its request leaves."""

    def __init__(self, history: Snapshot, last: _Sent | None) -> None:
        self.sent: _Sent | None = None
        self.is_stopped = False
        self._has_left = False
        self._last = last
        self._length = len(history.messages)
        self._turns = len(history.replies)

    def whole(self, request: httpx.Request) -> httpx.Request:
        try:
            return self._restored(request)
        except (_Differs, ValueError, TypeError, LookupError, AttributeError, httpx.StreamError):
            self.sent = None
            if self._last is None:
                return request
            self.is_stopped = True
            raise _Differs from None

    def _restored(self, request: httpx.Request) -> httpx.Request:
        # litellm may mend a refused request and send it again. It could not mend the turns that it lacks.
        is_repeat, self._has_left = self._has_left, True
        if is_repeat:
            raise _Differs
        last = self._last
        body = json.loads(request.content)
        [name] = [name for name in _LISTS if name in body]
        opening, *turns = _in_turns(body.pop(name))
        fixed = {key: value for key, value in body.items() if key not in _LIMITS}
        frame = (request.url, request.headers.get("anthropic-beta"), fixed, opening)
        middle, left_out = (last.middle, last.turns) if last else (b"", 0)
        if left_out + len(turns) != self._turns or (
            last and (frame, turns[0]) != (last.frame, last.next_turn)
        ):
            raise _Differs
        middle += _listed(turns[:-RECENT_TURNS])
        self.sent = _Sent(frame, middle, self._turns - RECENT_TURNS, turns[-RECENT_TURNS], self._length)
        if last is None:
            return request
        start = _encoded(body | {name: []}).removesuffix(b"]}")
        content = b"".join([start, _listed([opening]), middle, _listed(turns[-RECENT_TURNS:])[:-1], b"]}"])
        headers = request.headers.copy()
        headers["Content-Length"] = str(len(content))
        return httpx.Request(
            request.method, request.url, headers=headers, content=content, extensions=request.extensions
        )


_passage: ContextVar[_Passage | None] = ContextVar("passage", default=None)


class Abridger:
    def __init__(self, history: History, target: Target) -> None:
        self._history = history
        self._is_able = target.provider in _PROVIDERS and release.is_tested()
        self._last: _Sent | None = None

    async def ask(self, call: Call[Answer]) -> Answer:
        """Has `call` make one request for the history as it is now."""
        history = self._history.snapshot()
        if not self._is_able or len(history.replies) < MIN_TURNS:
            return await call(history.copy())
        last, self._last = self._last, None  # after a failure, the next request is a whole one
        # A message from the user begins a new task, and some formats then treat older reasoning differently.
        if last and all(message["role"] != "user" for message in history.messages[last.length :]):
            passage = _Passage(history, last)
            try:
                answer = await self._through(passage, call, history.copy(without_turns=last.turns))
            except Exception:
                if not passage.is_stopped:
                    raise
            else:
                if passage.sent:
                    return answer
                self._is_able = False
                raise ModelError("generation", "The request went out without part of the conversation.")
        return await self._through(_Passage(history, None), call, history.copy())

    async def _through(self, passage: _Passage, call: Call[Answer], messages: list[Wire]) -> Answer:
        token = _passage.set(passage)
        try:
            answer = await call(messages)
        finally:
            _passage.reset(token)
        self._last = passage.sent
        return answer


def watch_requests() -> None:
    send = httpx.AsyncClient.send

    async def send_whole(client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> httpx.Response:
        passage = _passage.get()
        return await send(client, passage.whole(request) if passage else request, **options)

    httpx.AsyncClient.send = send_whole  # type: ignore[method-assign, assignment]


def _in_turns(items: list[Wire]) -> list[list[Wire]]:
    """The opening, and then each turn. In some formats a reply is several items."""
    parts: list[list[Wire]] = [[]]
    was_reply = False
    for item in items:
        is_reply = item.get("role") in ("assistant", "model") or item.get("type") in (
            "reasoning",
            "function_call",
        )
        if is_reply and not was_reply:
            parts.append([])
        parts[-1].append(item)
        was_reply = is_reply
    return parts


def _listed(turns: list[list[Wire]]) -> bytes:
    items = [item for turn in turns for item in turn]
    return _encoded(items)[1:-1] + b"," if items else b""


def _encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
