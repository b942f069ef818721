"""Tells the usage and cost that a provider stated from those that litellm worked out."""

from dataclasses import replace
from typing import Any

import litellm

from agent_tui.models.protocol import Reply, Request
from agent_tui_sessions.records import Usage

from ..token_estimates import estimate_output, estimate_usage
from .target import Target


def with_usage(reply: Reply, request: Request, target: Target, chunks: list[Any]) -> Reply:
    stated = [usage for chunk in chunks if (usage := getattr(chunk, "usage", None))]
    if target.uses_responses:
        # On this route litellm's guess is among the chunks. Unlike the provider's count, it has no details.
        stated = [usage for usage in stated if usage.prompt_tokens_details]
    if not any(usage.prompt_tokens for usage in stated):
        return replace(reply, usage=estimate_usage(request, reply), estimated=True)
    total = stated[0] if len(stated) == 1 else _total(chunks)
    prompt = total.prompt_tokens_details
    written = getattr(total, "cache_creation_input_tokens", 0) or getattr(prompt, "cache_write_tokens", 0)
    # Some compatible servers count reasoning in the total alone, and some count no output at all.
    output = max(total.completion_tokens, (stated[-1].total_tokens or 0) - total.prompt_tokens)
    output = output or estimate_output(reply)
    reasoning = getattr(total.completion_tokens_details, "reasoning_tokens", 0)
    usage = Usage(
        input_tokens=total.prompt_tokens,
        output_tokens=output,
        cached_tokens=getattr(prompt, "cached_tokens", 0) or 0,
        cache_write_tokens=written or 0,
        reasoning_tokens=reasoning or min(estimate_output(Reply(reasoning=reply.reasoning)), output),
    )
    return replace(reply, usage=usage, cost_usd=_openrouter_cost(stated[-1], target))


def _total(chunks: list[Any]) -> Any:
    """Some providers state the input first and the output last, and some state running counts."""
    return litellm.stream_chunk_builder([chunk for chunk in chunks if getattr(chunk, "usage", None)]).usage


def _openrouter_cost(usage: Any, target: Target) -> float | None:
    cost = getattr(usage, "cost", None)
    is_openrouter = target.provider == "openrouter" or hasattr(usage, "is_byok")
    if not is_openrouter or not isinstance(cost, int | float):
        return None
    # With the user's own key there, the cost is only OpenRouter's fee. The model's maker bills the rest.
    details = getattr(usage, "cost_details", None) if getattr(usage, "is_byok", False) else None
    return float(cost + ((details or {}).get("upstream_inference_cost") or 0))
