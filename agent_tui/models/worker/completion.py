"""One request through litellm."""

import asyncio
import sys
from dataclasses import replace
from typing import Any

import litellm

from agent_tui.models.estimates import estimate_input, estimate_usage
from agent_tui.models.protocol import ModelError, OnDelta, Reply, Request
from agent_tui_sessions.records import Usage

from . import faults, text_protocol
from .history import PREFIX, History
from .lessons import Lessons
from .parameters import parameters, stall_seconds
from .stream import Assembler
from .target import Target

# Keep-alive pings defeat the socket's timeout. They are believed for this many times as long.
PING_PATIENCE = 3

litellm.suppress_debug_info = True
# A table or a ruler is many equal chunks. The output limit is what ends a real loop.
litellm.REPEATED_STREAMING_CHUNK_LIMIT = sys.maxsize


async def complete(request: Request, on_delta: OnDelta, lessons: Lessons) -> Reply:
    request, target = lessons.apply(request)
    _check(request, target)
    try:
        if request.tools and target.info.tools:
            return await _ask(request, target, on_delta)
        # Some providers also refuse a history with calls when no tools are declared, as for a summary.
        written = replace(request, messages=text_protocol.as_text(request.messages, request.tools), tools=())
        if not request.tools:
            return await _ask(written, target, on_delta)
        return text_protocol.read_calls(await _ask(written, target, text_protocol.hiding_calls(on_delta)))
    except ModelError as error:
        raise lessons.learn(request, target, error) from None


def _check(request: Request, target: Target) -> None:
    if not target.is_local and target.provider not in litellm.provider_list:
        raise ModelError(
            "request",
            f"No provider is known for the model {request.model!r}. Write it as PROVIDER/NAME, such as "
            "ollama/qwen3, or as openai/NAME with --api-base for a compatible server.",
        )
    window = target.info.context_window
    # Older releases of Ollama cannot be told not to truncate.
    if target.provider == "ollama" and window and estimate_input(request) > window:
        raise ModelError("overflow", f"{request.model}: The request exceeds the context of {window} tokens.")


async def _ask(request: Request, target: Target, on_delta: OnDelta) -> Reply:
    history = History(target, request.messages, request.tools)
    if target.takes_cache_marks and request.tools:
        history.mark_cache()
    assembler = Assembler(on_delta)
    arguments = parameters(request, target, history.messages) | {"messages": history.messages}
    patience = stall_seconds(request, target) * PING_PATIENCE
    try:
        stream, usage = await _read(arguments, assembler, patience)
    except Exception as error:
        partial = assembler.reply()
        had_begun = bool(partial.text or partial.reasoning or partial.calls)
        fault = faults.describe(error, target, had_begun)
        if had_begun or fault.kind == "generation":
            fault.usage = estimate_usage(request, partial)
        raise fault from None
    reply = _with_usage(assembler.reply(), request, stream, usage)
    _check_whole(reply, request, stream)
    if target.binds_thinking and reply.opaque:
        return replace(reply, opaque={**reply.opaque, PREFIX: history.fingerprint})
    return reply


async def _read(arguments: dict[str, Any], assembler: Assembler, patience: float) -> tuple[Any, Any]:
    """Returns the spent stream, and litellm's total of the usage."""
    usage = None
    async with asyncio.timeout(patience) as deadline:
        stream = await litellm.acompletion(**arguments)
        try:
            async for chunk in stream:
                deadline.reschedule(asyncio.get_running_loop().time() + patience)
                usage = getattr(chunk, "usage", None) or usage
                for choice in chunk.choices[:1]:
                    assembler.add(choice.delta.model_dump(), choice.finish_reason)
        finally:
            await stream.aclose()
    return stream, usage


def _with_usage(reply: Reply, request: Request, stream: Any, total: Any) -> Reply:
    # Where the provider's own chunks have no usage, litellm's total is a guess.
    reported = [usage for chunk in stream.chunks if (usage := getattr(chunk, "usage", None))]
    if total is None or not any(usage.prompt_tokens for usage in reported):
        return replace(reply, usage=estimate_usage(request, reply), estimated=True)
    prompt = total.prompt_tokens_details
    written = getattr(total, "cache_creation_input_tokens", 0) or getattr(prompt, "cache_write_tokens", 0)
    usage = Usage(
        input_tokens=total.prompt_tokens,
        output_tokens=total.completion_tokens,
        cached_tokens=getattr(prompt, "cached_tokens", 0) or 0,
        cache_write_tokens=written or 0,
        reasoning_tokens=getattr(total.completion_tokens_details, "reasoning_tokens", 0) or 0,
    )
    return replace(reply, usage=usage, cost_usd=_stated_cost(reported[-1]))


def _stated_cost(usage: Any) -> float | None:
    cost = getattr(usage, "cost", None)
    if not isinstance(cost, int | float):
        return None
    # With the user's own key at OpenRouter, the cost is only its fee. The model's maker bills the rest.
    details = getattr(usage, "cost_details", None) if getattr(usage, "is_byok", False) else None
    return float(cost + ((details or {}).get("upstream_inference_cost") or 0))


def _check_whole(reply: Reply, request: Request, stream: Any) -> None:
    """litellm reports an empty body as a reply that stopped."""
    if not reply.text.strip() and not reply.calls and reply.finish == "stop":
        usage = reply.usage if reply.reasoning or not reply.estimated else None
        raise ModelError("empty", f"{request.model}: The reply was empty.", usage=usage)
