"""Builds a tool's schema, using only the JSON Schema keywords that every provider accepts."""

from functools import cache
from typing import Any

from .base import Tool
from .runtime_tool import RuntimeTool

Schema = dict[str, Any]


def description_of(tool: type[Tool]) -> str:
    return " ".join((tool.__doc__ or "").split())


def parameters_of(tool: type[Tool]) -> Schema:
    if issubclass(tool, RuntimeTool):
        return {key: value for key, value in tool.input_schema.items() if key != "$schema"}
    return _from_fields(tool)


def arguments_of(call: Tool) -> dict[str, Any]:
    """A call's arguments with their defaults. One that the schema hides is included only if it was set."""
    if isinstance(call, RuntimeTool):
        return call.arguments
    declared = parameters_of(type(call)).get("properties", {})
    undeclared = set(type(call).model_fields) - set(declared)
    return call.model_dump(mode="json", exclude=undeclared) | call.model_dump(
        mode="json", include=undeclared, exclude_defaults=True
    )


@cache
def _from_fields(tool: type[Tool]) -> Schema:
    schema = tool.model_json_schema()
    schema.pop("description", None)
    return _simplified(schema, schema.get("$defs", {}))


def _simplified(schema: Schema, definitions: Schema) -> Schema:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    if "anyOf" in schema:
        # An optional argument is left out rather than null.
        choice = next(choice for choice in schema["anyOf"] if choice.get("type") != "null")
        schema = _simplified(choice, definitions) | {
            key: schema[key] for key in schema.keys() & {"description"}
        }
    plain = {key: schema[key] for key in ("type", "description", "enum") if key in schema}
    if "items" in schema:
        plain["items"] = _simplified(schema["items"], definitions)
    if "properties" in schema:
        plain["properties"] = {
            name: _simplified(field, definitions) for name, field in schema["properties"].items()
        }
    if "required" in schema:
        plain["required"] = schema["required"]
    return plain
