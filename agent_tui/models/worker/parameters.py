"""The arguments of litellm's completion call, other than the conversation."""

import os
from collections.abc import Sequence
from typing import Any

from agent_tui.models import catalog, providers
from agent_tui.models.protocol import EFFORTS, ModelError, Request

from .history import History, Wire
from .target import Target

# Claude needs a limit, and Bedrock reserves all of it from the account's quota.
CLAUDE_OUTPUT = 64_000
UNKNOWN_OUTPUT = 32_000
MIN_RESPONSES_OUTPUT = 16
MIN_ROOM = 4096
ESTIMATE_MARGIN = 1.3
MIN_THINKING_BUDGET = 1024
THINKING_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 24_576,
    "max": 32_768,
}

STALL_SECONDS = 120
THINKING_STALL_SECONDS = 300
LOCAL_STALL_SECONDS = 900  # loading a model and reading a long prompt are both silent

NO_KEY = "no-key"  # litellm insists on one, even for a server that wants none


def parameters(request: Request, target: Target, history: History) -> dict[str, Any]:
    limit = _output_limit(request, target, history.input_tokens)
    chosen = {
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_retries": 0,
        "drop_params": True,
        "timeout": _stall_seconds(request, target),
        "max_tokens": limit,
        "temperature": request.temperature,
        **address_of(target),
        **_effort(request.effort, target, limit, history.messages),
    }
    if request.tools:
        # Unless told not to, the Responses API makes every optional argument a required one.
        lenient = {"strict": False} if target.uses_responses else {}
        chosen["tools"] = [{"type": "function", "function": {**tool, **lenient}} for tool in request.tools]
    if request.reply_schema:
        schema = {"name": "reply", "schema": request.reply_schema}
        chosen["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.template_options:
        chosen["extra_body"] = {"chat_template_kwargs": request.template_options}
    if target.uses_responses:
        # The reasoning travels with the session, encrypted, and nothing is kept at the provider.
        chosen["extra_body"] = {"store": False}
        chosen["extra_body"] |= {"include": ["reasoning.encrypted_content"]} if target.info.reasoning else {}
    if target.provider == "ollama":
        # By default Ollama drops whatever does not fit, and says nothing.
        chosen |= {"num_ctx": target.info.context_window, "extra_body": {"truncate": False, "shift": False}}
    return {name: value for name, value in chosen.items() if value is not None}


def _stall_seconds(request: Request, target: Target) -> float:
    if request.stall_seconds:
        return request.stall_seconds
    if target.is_local:
        return LOCAL_STALL_SECONDS
    return THINKING_STALL_SECONDS if target.info.reasoning or not target.row else STALL_SECONDS


def address_of(target: Target) -> dict[str, Any]:
    variable = providers.key_variable(target.info.name) or "OPENAI_API_KEY"
    if target.is_local:
        route = {"ollama": "ollama_chat", "llama_cpp": "llamafile"}.get(target.provider, target.provider)
        return {
            "model": f"{route}/{target.name}",
            "api_base": providers.local_address(target.provider, target.api_base),
            "api_key": os.environ.get(variable) or NO_KEY,
        }
    chosen_route = catalog.ROUTE.match(providers.split(target.info.name)[1])
    route = "responses/" if target.uses_responses else chosen_route[0] if chosen_route else ""
    address = {"model": f"{target.provider}/{route}{target.name}", "api_base": target.api_base}
    known = providers.provider_named(target.provider)
    if known and known.name not in ("azure", "bedrock") and known.has_endpoint(target.api_base):
        address["api_key"] = None if known.has_key(os.environ) else NO_KEY
    return address


def _output_limit(request: Request, target: Target, input_tokens: int) -> int | None:
    most = target.info.max_output or UNKNOWN_OUTPUT
    if request.max_output_tokens is not None:
        limit = min(request.max_output_tokens, most)
    elif target.is_claude and target.provider != "openrouter":
        limit = min(most, CLAUDE_OUTPUT)
    else:
        return None
    if target.uses_responses and limit < MIN_RESPONSES_OUTPUT:
        # litellm would raise the limit without a word.
        raise ModelError("request", f"{request.model} needs room for {MIN_RESPONSES_OUTPUT} output tokens.")
    if target.info.context_window is None:
        return limit
    # Many servers refuse a request whose input and output limit together exceed the window.
    room = target.info.context_window - int(input_tokens * ESTIMATE_MARGIN)
    return min(limit, max(room, MIN_ROOM))


def _effort(
    effort: str | None, target: Target, limit: int | None, messages: Sequence[Wire]
) -> dict[str, Any]:
    if effort is None or effort not in EFFORTS or (target.row and not target.info.reasoning):
        return {}
    if target.has_thinking_budget:
        # A quarter of the limit is kept for the answer.
        budget = min(THINKING_BUDGETS.get(effort, 0), (limit or 0) * 3 // 4)
        if budget < MIN_THINKING_BUDGET or _turn_began_without_thinking(messages):
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    level = _nearest_effort(effort, target)
    if target.uses_responses:
        return {"reasoning_effort": {"effort": level} | ({} if level == "none" else {"summary": "auto"})}
    if not target.row and target.provider in ("openai", "lm_studio", "llama_cpp"):
        # litellm would drop it for a model that it does not know.
        return {"reasoning_effort": level, "allowed_openai_params": ["reasoning_effort"]}
    return {"reasoning_effort": level}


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
    if level == "none":
        can_stop = target.is_claude or target.provider in ("deepseek", "ollama", "openrouter")
        return can_stop and not target.row.get("thinking_always_on")
    return level in ("low", "medium", "high") or (level == "max" and target.provider == "deepseek")


def _turn_began_without_thinking(messages: Sequence[Wire]) -> bool:
    """Thinking cannot be turned on in the middle of a tool loop, as after a change of model."""
    opening = None
    for message in reversed(messages):
        if message["role"] == "assistant" and not message.get("tool_calls"):
            break
        if message["role"] == "assistant":
            if "thinking_blocks" in message or isinstance(message["content"], list):
                return False
            opening = message
    return opening is not None
