"""Puts a reply and its usage together from litellm's chunks."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import litellm

from agent_tui.models.protocol import OnDelta, Reply, Request
from agent_tui_sessions.records import ToolCall, Usage

from ..token_estimates import estimate_output, estimate_usage
from .history import OFFSETS, RESPONSES_ORDER, Wire, valid_text
from .target import Target

_GEMINI_SIGNATURE = "__thought__"  # litellm appends it to the id, and gives it in a field as well
_FIELDS_TO_RETURN = ("thought_signatures", RESPONSES_ORDER, "phase")


def new_call_id() -> str:
    return f"call_{secrets.token_hex(8)}"


@dataclass
class _Draft:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    opaque: Wire = field(default_factory=dict)

    def repeats(self, earlier: "_Draft") -> bool:
        is_same = self.id and (self.index, self.id, self.name) == (earlier.index, earlier.id, earlier.name)
        return bool(is_same) and self.arguments in ("", earlier.arguments)

    def is_whole(self) -> bool:
        try:
            json.loads(self.arguments)
        except (ValueError, RecursionError):
            return False
        return True


class Assembler:
    """Collects the streamed pieces of text, reasoning and tool calls into a `Reply`."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._drafts: list[_Draft] = []
        self._thought = ""  # of a thinking block that has not been signed yet
        self._offsets: list[int] = []
        self._opaque: Wire = {}
        self._finish = "stop"

    def add(self, delta: Mapping[str, Any], finish: str | None) -> None:
        self._finish = finish or self._finish
        if reasoning := delta.get("reasoning_content"):
            self._reasoning.append(reasoning)
            self._on_delta("reasoning", valid_text(reasoning))
        self._add_signed(delta)
        if text := delta.get("content") or delta.get("refusal"):
            self._text.append(text)
            self._on_delta("text", valid_text(text))
        for piece in delta.get("tool_calls") or ():
            self._add_call(piece)

    def reply(self) -> Reply:
        calls = self._calls()
        ended = "tool_calls" if calls else "stop"
        finish: Any = self._finish if self._finish in ("length", "content_filter") else ended
        return Reply(
            text=valid_text("".join(self._text)),
            reasoning=valid_text("".join(self._reasoning)),
            opaque=self._opaque | ({OFFSETS: self._offsets} if any(self._offsets) else {}),
            calls=calls,
            finish=finish,
        )

    def _add_signed(self, delta: Mapping[str, Any]) -> None:
        for block in delta.get("thinking_blocks") or ():
            self._add_thinking(block)
        for detail in delta.get("reasoning_details") or ():
            _merge_detail(self._opaque.setdefault("reasoning_details", []), detail)
        for item in delta.get("reasoning_items") or ():
            if item not in self._opaque.setdefault("reasoning_items", []):
                self._opaque["reasoning_items"].append(item)
        for name, value in (delta.get("provider_specific_fields") or {}).items():
            if name in _FIELDS_TO_RETURN and value:
                self._opaque.setdefault("provider_specific_fields", {})[name] = value

    def _add_thinking(self, block: Mapping[str, Any]) -> None:
        """Keeps a thinking block once its signature arrives. An unsigned one cannot be sent back."""
        text = block.get("thinking") or ""
        if block.get("type") == "redacted_thinking":
            whole = {"type": "redacted_thinking", "data": block["data"]}
        elif block.get("signature"):
            # Some routes repeat the whole thought beside its signature.
            thought = text if text.startswith(self._thought) else self._thought + text
            whole = {"type": "thinking", "thinking": thought, "signature": block["signature"]}
        else:
            self._thought += text
            return
        self._thought = ""
        self._opaque.setdefault("thinking_blocks", []).append(whole)
        self._offsets.append(sum(map(len, self._text)))

    def _add_call(self, piece: Mapping[str, Any]) -> None:
        function = piece.get("function") or {}
        call_id = (piece.get("id") or "").partition(_GEMINI_SIGNATURE)[0]
        name = function.get("name") or ""
        arguments = function.get("arguments") or ""
        draft = self._continued(piece.get("index"), call_id, name)
        if draft is None:
            draft = _Draft(piece.get("index"))
            self._drafts.append(draft)
        draft.id = draft.id or call_id
        draft.name = name if name.startswith(draft.name) else draft.name + name
        # Some servers open with an empty object, and some close by sending everything again.
        if arguments.startswith("{") and draft.arguments in ("{}", arguments) and draft.is_whole():
            draft.arguments = ""
        draft.arguments += arguments
        if arguments:
            self._on_delta("arguments", valid_text(arguments))
        for key in ("provider_specific_fields", "extra_content"):
            if piece.get(key):
                draft.opaque[key] = piece[key]

    def _continued(self, index: int | None, call_id: str, name: str) -> _Draft | None:
        """The call that a piece belongs to, or None if it begins a new one."""
        at_index = [draft for draft in self._drafts if draft.index == index]
        with_id = [draft for draft in at_index or self._drafts if call_id and draft.id == call_id]
        if not name:
            is_new = call_id and not with_id and (not at_index or at_index[-1].is_whole())
            return None if is_new else next(reversed(with_id or at_index or self._drafts), None)
        if not at_index:
            return None
        draft = (with_id or at_index)[-1]
        if not draft.name:
            return draft
        has_other_id = call_id and draft.id and not with_id
        is_new = draft.is_whole() or (has_other_id and (name != draft.name or not draft.arguments))
        return None if is_new else draft

    def _calls(self) -> list[ToolCall]:
        drafts: list[_Draft] = []
        for draft in self._drafts:
            if (draft.name or draft.arguments.strip()) and not any(map(draft.repeats, drafts)):
                drafts.append(draft)
        calls: list[ToolCall] = []
        for draft in drafts:
            arguments = valid_text(draft.arguments)
            if arguments.strip() in ("", "null", "{}"):
                # At the output limit, no arguments may well mean that they had not begun.
                arguments = "{" if self._finish == "length" and draft is drafts[-1] else "{}"
            is_usable = draft.id and all(call.id != draft.id for call in calls)
            call_id = valid_text(draft.id) if is_usable else new_call_id()
            name = valid_text(draft.name)
            calls.append(ToolCall(id=call_id, name=name, arguments=arguments, opaque=draft.opaque))
        return calls


def _merge_detail(details: list[Wire], piece: Mapping[str, Any]) -> None:
    """Adds a streamed piece to OpenRouter's reasoning details, which must be sent back whole."""
    last = details[-1] if details else {}
    is_same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not is_same or "data" in piece or last.get("signature"):
        details.append(dict(piece))
        return
    for key, value in piece.items():
        if key in ("text", "summary"):
            last[key] = (last.get(key) or "") + (value or "")
        elif value:
            last[key] = value


def with_usage(reply: Reply, request: Request, target: Target, chunks: list[Any]) -> Reply:
    """Adds the token counts that the provider stated, or else an estimate."""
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
    """Combines the usage in the chunks. Providers split it over several, or state running counts."""
    return litellm.stream_chunk_builder([chunk for chunk in chunks if getattr(chunk, "usage", None)]).usage


def _openrouter_cost(usage: Any, target: Target) -> float | None:
    cost = getattr(usage, "cost", None)
    is_openrouter = target.provider == "openrouter" or hasattr(usage, "is_byok")
    if not is_openrouter or not isinstance(cost, int | float):
        return None
    # With the user's own key there, the cost is only OpenRouter's fee. The model's maker bills the rest.
    details = getattr(usage, "cost_details", None) if getattr(usage, "is_byok", False) else None
    return float(cost + ((details or {}).get("upstream_inference_cost") or 0))
