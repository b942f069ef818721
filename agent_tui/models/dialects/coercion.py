"""Reads lists, objects, numbers and booleans that were sent as strings, as a JSON schema asks."""

import ast
import json
import warnings
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}
_MAX_DEPTH = 8  # of references and alternatives, which may be circular
_MAX_PYTHON_LITERAL = 100_000  # characters


def coerce(value: Any, schema: object, root: object = None) -> Any:
    """Converts a value to the type that the schema wants.

    A value of an allowed type is never reinterpreted, so "007" stays a string.
    """
    root = root or schema
    choices = list(_choices(schema, root, _MAX_DEPTH))
    if not choices or not all(map(_types, choices)):
        return value
    allowed = set().union(*map(_types, choices))
    if not _fits(value, allowed):
        other = decoded(value) if isinstance(value, str) else str(value) if type(value) is int else value
        value = other if _fits(other, allowed) else value
    if isinstance(value, list):
        items = {"anyOf": [it.get("items", {}) for it in choices if "array" in _types(it)]}
        return [coerce(item, items, root) for item in value]
    if isinstance(value, dict):
        objects = [it for it in choices if "object" in _types(it)]
        return {name: coerce(item, _field(objects, name), root) for name, item in value.items()}
    return value


def decoded(text: str) -> Any:
    """Parses the text as a JSON or Python literal. If it is neither, returns the text."""
    for read in (_from_json, _from_python):
        try:
            return json.loads(json.dumps(read(text.strip()), allow_nan=False))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    return text


def _from_json(text: str) -> Any:
    return json.loads(text, strict=False)


def _from_python(text: str) -> Any:
    if len(text) > _MAX_PYTHON_LITERAL or not text.startswith(("[", "{", "True", "False", "None")):
        raise ValueError("not a literal")
    with warnings.catch_warnings(action="ignore"):  # an odd escape would be reported on the terminal
        return ast.literal_eval(text)


def _fits(value: Any, allowed: set[str]) -> bool:
    kind = _TYPES[type(value)]
    return kind in allowed or (kind == "integer" and "number" in allowed)


def _types(schema: Schema) -> set[str]:
    """The JSON types that a schema allows. Empty if it does not say."""
    kind = schema.get("type", "object" if "properties" in schema else None)
    if kind is None and isinstance(schema.get("enum"), list):
        return {_TYPES[type(it)] for it in schema["enum"]}
    return {it for it in (kind if isinstance(kind, list) else [kind]) if isinstance(it, str)}


def _choices(schema: object, root: object, depth: int) -> Iterator[Schema]:
    """The schema's alternatives, with its local references followed."""
    if not isinstance(schema, dict) or not depth:
        yield {}
    elif isinstance(reference := schema.get("$ref"), str):
        target = root if reference.startswith("#") else None
        for name in reference.split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        yield from _choices(target, root, depth - 1)
    elif "type" not in schema and (others := _alternatives(schema)):
        for other in others:
            yield from _choices(other, root, depth - 1)
    else:
        yield schema


def _alternatives(schema: Schema) -> list[Any]:
    others = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    return others if isinstance(others, list) else []


def _field(objects: list[Schema], name: str) -> Schema:
    tables = [it["properties"] for it in objects if isinstance(it.get("properties"), dict)]
    named = [table[name] for table in tables if name in table]
    return {"anyOf": named or [it.get("additionalProperties", {}) for it in objects]}
