"""Rewrites a tool's JSON Schema into a form that providers accept, without changing what it allows."""

import json
from collections.abc import Mapping
from typing import Any

Schema = dict[str, Any]

_ONE_SCHEMA = ("items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else")
_LIST_OF_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAP_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_REFUSED_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum")


def repaired_tool(tool: Mapping[str, Any]) -> dict[str, Any]:
    """A sound tool comes out as it went in."""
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
    """Draft 3 marks a property with `required: true`. Later drafts list its name in the parent."""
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
    """Draft 4 has a flag beside the bound. Later drafts have the bound itself."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _update_items(schema: Schema) -> None:
    """OpenAI wants `items` in every array, and Anthropic the current form of a tuple."""
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if schema.get("additionalItems") is False:
            schema.setdefault("maxItems", len(schema["prefixItems"]))
        rest = schema.pop("additionalItems", None)
        schema["items"] = rest if isinstance(rest, dict) else {}
    kind = schema.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]) and schema.get("items", True) is True:
        schema["items"] = {}
