"""The arguments that turn a model's reasoning on or off, and make it visible."""

from collections.abc import Sequence
from typing import Any

from agent_tui.models.protocol import EFFORTS, Request

from .history import Wire
from .target import Target

DEFAULT_EFFORT = "default"  # on and visible, at the depth that the provider chooses
MIN_THINKING_BUDGET = 1024
THINKING_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 24_576,
    "max": 32_768,
    DEFAULT_EFFORT: 8192,
}


def effort_for(request: Request, target: Target) -> str | None:
    """The reasoning effort to request. None leaves it to the provider, as for a summary."""
    is_conversation = request.tools or request.session
    effort = request.effort or (DEFAULT_EFFORT if is_conversation and target.info.reasoning else None)
    if request.tools and {"chat", "responses"} <= target.unsupported:
        effort = "none"  # the only effort at which OpenAI's chat completions take tools
    return None if f"effort {effort}" in target.unsupported else effort


def reasoning_arguments(
    effort: str | None, target: Target, limit: int | None, messages: Sequence[Wire]
) -> dict[str, Any]:
    if (
        effort not in (*EFFORTS, DEFAULT_EFFORT)
        or effort is None
        or (target.row and not target.info.reasoning)
    ):
        return {}
    if target.has_thinking_budget:
        return _budget(effort, limit or 0, messages)
    if effort == DEFAULT_EFFORT:
        return _default(target, limit)
    level = _nearest_effort(effort, target)
    if target.uses_responses:
        return _for_responses(level, target)
    if not target.row and target.provider in ("openai", "azure", "lm_studio", "llama_cpp"):
        # litellm would drop it for a model that it does not know.
        return {"reasoning_effort": level, "allowed_openai_params": ["reasoning_effort"]}
    return {"reasoning_effort": level}


def _budget(effort: str, limit: int, messages: Sequence[Wire]) -> dict[str, Any]:
    # Part of the limit is kept for the answer: more of it where no one asked for thought.
    most = limit // 2 if effort == DEFAULT_EFFORT else limit * 3 // 4
    budget = min(THINKING_BUDGETS.get(effort, 0), most)
    if budget < MIN_THINKING_BUDGET or _turn_began_without_thinking(messages):
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _default(target: Target, limit: int | None) -> dict[str, Any]:
    is_off = target.row.get("default_reasoning_effort") == "none"
    if target.uses_responses:
        return _for_responses("medium" if is_off else None, target)
    if target.provider == "openrouter":
        has_room = limit is None or limit >= 2 * MIN_THINKING_BUDGET  # it gives Claude at least the minimum
        return {"extra_body": {"reasoning": {"enabled": True}}} if has_room else {}
    if target.is_claude and target.provider != "openai":
        return {"thinking": {"type": "adaptive", "display": "summarized"}}
    if target.provider in ("gemini", "vertex_ai") and target.name.startswith("gemini"):
        return {"thinking": {"type": "enabled"}}  # becomes `includeThoughts`
    return {"reasoning_effort": "medium"} if is_off else {}


def _for_responses(level: str | None, target: Target) -> dict[str, Any]:
    reasoning = {"effort": level} if level else {}
    if level != "none" and "summary" not in target.unsupported:
        reasoning["summary"] = "auto"
    return {"reasoning_effort": reasoning} if reasoning else {}


def _nearest_effort(effort: str, target: Target) -> str:
    offered = target.row.get("reasoning_effort_levels") or [
        level
        for level in EFFORTS
        if target.row.get(f"supports_{level}_reasoning_effort", _is_usual(level, target))
    ]
    levels = [level for level in EFFORTS if level in offered] or [effort]
    # Of two equally near, the higher: asking for a little thought should not turn it off.
    return min(reversed(levels), key=lambda level: abs(EFFORTS.index(level) - EFFORTS.index(effort)))


def _is_usual(level: str, target: Target) -> bool:
    if level != "none":
        return level in ("low", "medium", "high") or (level == "max" and target.provider == "deepseek")
    if target.row.get("thinking_always_on"):
        return bool(target.row.get("supports_between_tools_thinking"))  # its name for no thinking up front
    if target.provider == "gemini":
        return "2.5-flash" in target.name
    is_unknown_deployment = not target.row and "chat" in target.unsupported
    return (
        target.is_claude or target.provider in ("deepseek", "ollama", "openrouter") or is_unknown_deployment
    )


def _turn_began_without_thinking(messages: Sequence[Wire]) -> bool:
    """Whether the current tool loop began without thinking, in which case it cannot be turned on."""
    opening = None
    for message in reversed(messages):
        if message["role"] == "assistant" and not message.get("tool_calls"):
            break
        if message["role"] == "assistant":
            if "thinking_blocks" in message or isinstance(message["content"], list):
                return False
            opening = message
    return opening is not None
