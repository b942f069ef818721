"""The arguments of litellm's completion call, other than the messages."""

import json
import os
from collections.abc import Mapping
from typing import Any

from agent_tui.models import catalog, providers
from agent_tui.models.protocol import ModelError, Request

from .history import History
from .reasoning import reasoning_arguments
from .target import Target

Schema = dict[str, Any]
_ONE_SCHEMA = ("items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else")
_LIST_OF_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAP_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_REFUSED_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum")

# Claude needs a limit, and Bedrock reserves all of it from the account's quota.
CLAUDE_OUTPUT = 64_000
UNKNOWN_OUTPUT = 32_000
MIN_RESPONSES_OUTPUT = 16
MIN_OUTPUT = 4096
ESTIMATE_MARGIN = 1.3

STALL_SECONDS = 120
THINKING_STALL_SECONDS = 300
LOCAL_STALL_SECONDS = 900  # loading a model and reading a long prompt are both silent

NO_KEY = "no-key"  # litellm insists on one, even for a server that wants none


def parameters(request: Request, target: Target, history: History) -> dict[str, Any]:
    limit = _output_limit(request, target, history.input_tokens)
    reasoning = reasoning_arguments(request.effort, target, limit, history.messages)
    chosen = {
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_retries": 0,
        "drop_params": True,
        "timeout": _stall_seconds(request, target),
        "max_completion_tokens" if "max_tokens" in target.unsupported else "max_tokens": limit,
        "temperature": None if "thinking" in reasoning else request.temperature,  # Claude refuses both
        **address_of(target),
        **reasoning,
    }
    if request.tools:
        # Unless told not to, the Responses API makes every optional argument a required one.
        lenient = {"strict": False} if target.uses_responses else {}
        chosen["tools"] = [
            {"type": "function", "function": repaired_tool(it) | lenient} for it in request.tools
        ]
    if request.reply_schema:
        schema = {"name": "reply", "schema": request.reply_schema}
        chosen["response_format"] = {"type": "json_schema", "json_schema": schema}
    if target.is_openai and not target.uses_responses:
        chosen["_skip_responses_api_bridge"] = True  # or litellm picks the API by the model's name
    if target.provider == "ollama":
        chosen["num_ctx"] = target.info.context_window
    chosen["extra_body"] = reasoning.get("extra_body", {}) | _extra_body(request, target) or None
    return {name: value for name, value in chosen.items() if value is not None}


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


def _extra_body(request: Request, target: Target) -> dict[str, Any]:
    """The fields that litellm passes on as they are."""
    body: dict[str, Any] = {}
    if request.template_options:
        body["chat_template_kwargs"] = request.template_options
    if request.session and target.takes_cache_key:
        body["prompt_cache_key"] = request.session
    if target.uses_responses:
        # The reasoning travels with the session, encrypted, and nothing is kept at the provider.
        body["store"] = False
        if target.info.reasoning or "chat" in target.unsupported:
            body["include"] = ["reasoning.encrypted_content"]
    if target.provider == "ollama":
        # By default Ollama drops whatever does not fit, and says nothing.
        body |= {"truncate": False, "shift": False}
    return body


def _stall_seconds(request: Request, target: Target) -> float:
    if request.stall_seconds:
        return request.stall_seconds
    if target.is_local:
        return LOCAL_STALL_SECONDS
    return THINKING_STALL_SECONDS if target.info.reasoning or not target.row else STALL_SECONDS


def _output_limit(request: Request, target: Target, input_tokens: int) -> int | None:
    most = target.info.max_output or UNKNOWN_OUTPUT
    if request.max_output_tokens is not None:
        limit = min(request.max_output_tokens, most)
    elif target.is_claude and target.provider != "openrouter":
        limit = min(most, CLAUDE_OUTPUT)
    else:
        return None
    if target.uses_responses and limit < MIN_RESPONSES_OUTPUT:
        # litellm would raise the limit silently.
        raise ModelError("request", f"{request.model} needs room for {MIN_RESPONSES_OUTPUT} output tokens.")
    if target.info.context_window is None:
        return limit
    # Many servers refuse a request whose input and output limit together exceed the window.
    left = target.info.context_window - int(input_tokens * ESTIMATE_MARGIN)
    return min(limit, max(left, MIN_OUTPUT))


def repaired_tool(tool: Mapping[str, Any]) -> dict[str, Any]:
    """Rewrites a tool's JSON Schema into a form that providers accept, without changing what it allows."""
    schema = _repaired(tool.get("parameters") or {})
    schema.pop("$schema", None)  # it may name a draft that the rest no longer follows
    rules = {}
    if schema.get("properties"):
        rules = {key: schema.pop(key) for key in _REFUSED_AT_THE_TOP if key in schema}
    schema.setdefault("type", "object")
    schema.setdefault("properties", {})
    description = tool.get("description") or ""
    if rules:
        description += f"\nThe arguments must also fit this JSON Schema: {json.dumps(rules)}"
    return {**tool, "description": description, "parameters": schema}


def _repaired(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    schema = {key: value for key, value in given.items() if value is not None or key in ("default", "const")}
    _update_required(schema)
    _update_bounds(schema)
    _update_items(schema)
    for key, value in schema.items():
        if key in _ONE_SCHEMA:
            schema[key] = _repaired(value)
        elif key in _LIST_OF_SCHEMAS and isinstance(value, list):
            schema[key] = [_repaired(item) for item in value]
        elif key in _MAP_OF_SCHEMAS and isinstance(value, dict):
            schema[key] = {name: _repaired({} if item is True else item) for name, item in value.items()}
    return schema


def _update_required(schema: Schema) -> None:
    """Moves draft 3's `required: true` from each property to the parent's `required` list."""
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    properties = schema.get("properties")
    for name, child in properties.items() if isinstance(properties, dict) else ():
        if (
            isinstance(child, dict)
            and child.get("required") is True
            and name not in schema.get("required", ())
        ):
            schema["required"] = [*schema.get("required", ()), name]


def _update_bounds(schema: Schema) -> None:
    """Converts draft 4's boolean `exclusiveMinimum` and `exclusiveMaximum` to the later, numeric form."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _update_items(schema: Schema) -> None:
    """Gives every array `items`, as OpenAI wants, and tuples their current form, as Anthropic wants."""
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if schema.get("additionalItems") is False:
            schema.setdefault("maxItems", len(schema["prefixItems"]))
        rest = schema.pop("additionalItems", None)
        schema["items"] = rest if isinstance(rest, dict) else {}
    kind = schema.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]) and schema.get("items", True) is True:
        schema["items"] = {}
