"""Span attributes by version 1.41 of the GenAI conventions. None contains a prompt, a path or output."""

import re
from collections.abc import Sequence

from agent_tui.models.providers import split
from agent_tui_sessions.events import (
    ApprovalRequested,
    Charged,
    Checked,
    Compacted,
    Decided,
    ModelFailed,
    ModelResponse,
    SideCall,
    ToolFinished,
)
from agent_tui_sessions.records import Charge
from agent_tui_sessions.state import total

from .spans import OUTCOME, Attributes

AGENT = "agent-tui"
CRASHED = "crashed"  # the outcome of a turn that has no end in the log
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


def safe_name(name: object) -> str:
    """The name, or "unknown" if it does not look like one: a model can put any text there, even a command."""
    return name if isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name) else "unknown"


def of_model(model: str) -> Attributes:
    provider, name = split(model)
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider or "unknown"),
        "gen_ai.request.model": name,
    }


def of_call(call: Charged) -> tuple[Attributes, str | None]:
    """The attributes of a model call, and the type of its error."""
    attributes = {"gen_ai.operation.name": "chat", **of_model(call.model)}
    if call.charge != Charge() or not isinstance(call, ModelFailed):
        attributes |= _of_charge(call.charge)
    match call:
        case ModelResponse():
            return attributes | {"gen_ai.response.finish_reasons": [call.finish]}, None
        case SideCall():
            return attributes | {"agent_tui.purpose": call.purpose}, None
    retry = {"agent_tui.retry.delay": call.retry_in, "agent_tui.retry.model": call.retry_model}
    return attributes | retry | {OUTCOME: call.kind}, None if call.kind == "interrupted" else call.kind


def _of_charge(charge: Charge) -> Attributes:
    usage = charge.usage
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "gen_ai.usage.cost": charge.cost_usd,  # not in the conventions, but the name that backends read
        "agent_tui.usage.estimated": charge.estimated,
    }


def of_turn(status: str, charges: Sequence[Charge]) -> tuple[Attributes, str | None]:
    """The attributes of a turn, and the type of its error.

    The totals have our own names, as backends add up `gen_ai.usage.*` over a trace's spans.
    """
    spent = total(charges)
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        OUTCOME: status,
        "agent_tui.total.model_calls": len(charges),
        "agent_tui.total.input_tokens": spent.usage.input_tokens,
        "agent_tui.total.output_tokens": spent.usage.output_tokens,
        "agent_tui.total.cost_usd": spent.cost_usd,
    }
    return attributes, None if status in ("done", "paused", "interrupted") else status


def of_step(step: int, tool: str) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": safe_name(tool),
        "gen_ai.tool.type": "function",
        "agent_tui.step": step,
    }


def of_result(result: ToolFinished) -> tuple[Attributes, str | None]:
    code = result.details.get("exit_code")
    attributes = {
        OUTCOME: result.outcome,
        "process.exit.code": code if isinstance(code, int) else None,
        "agent_tui.changed_files": len(result.changes),
    }
    is_error = result.outcome in ("error", "invalid", "unknown")
    return attributes, "nonzero_exit" if code else result.outcome if is_error else None


def of_approval(request: ApprovalRequested, answer: Decided | None, at: float, outcome: str) -> Attributes:
    return {
        OUTCOME: outcome,
        "gen_ai.tool.name": safe_name(request.tool),
        "agent_tui.step": request.step,
        "agent_tui.approval.kind": request.kind,
        "agent_tui.approval.by": answer.by if answer else None,
        "agent_tui.approval.waited": max(0.0, at - request.at),
    }


def of_compaction(event: Compacted) -> Attributes:
    return {
        OUTCOME: "done",
        "agent_tui.compaction.kind": event.kind,
        "agent_tui.compaction.tokens_before": event.tokens_before,
        "agent_tui.compaction.tokens_after": event.tokens_after,
    }


def of_check(event: Checked) -> tuple[Attributes, str | None]:
    outcome = {0: "passed", None: "stopped"}.get(event.exit_code, "failed")
    attributes = {
        OUTCOME: outcome,
        "process.exit.code": event.exit_code,
        "agent_tui.changed_tests": len(event.changed_tests),
    }
    return attributes, None if outcome == "passed" else "check_failed"
