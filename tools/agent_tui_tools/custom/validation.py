"""Checks a custom tool's definition without running it. Each check yields the problems that it finds."""

import ast
import json
import warnings
from collections.abc import Iterator
from typing import Any

import regex

from ..json_schema import schema_error
from .definition import Definition

# In bytes, encoded as JSON.
LIMITS = {"description": 1000, "parameters": 4000, "source": 20_000, "test": 20_000}
_TYPES = ("object", "array", "string", "integer", "number", "boolean")
# A provider that refuses one schema refuses the whole request, so allow only what all accept.
_KEYWORDS = (
    *("type", "title", "description", "default", "enum", "items", "properties", "required", "pattern"),
    *("additionalProperties", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
)


def problems_of(definition: Definition) -> list[str]:
    return list(_sizes(definition)) or list(_contents(definition))


def _sizes(definition: Definition) -> Iterator[str]:
    for part, limit in LIMITS.items():
        if (size := len(json.dumps(getattr(definition, part)))) > limit:
            yield f"`{part}` has {size:,} bytes, and may have {limit:,}."


def _contents(definition: Definition) -> Iterator[str]:
    if not definition.description.strip():
        yield "`description` is empty. Say what the tool does."
    schema_problems = list(_schema(definition.parameters))
    yield from schema_problems
    source, test = _parsed("source", definition.source), _parsed("test", definition.test)
    if isinstance(source, str):
        yield source
    elif not schema_problems:
        yield from _entry_point(source, definition.parameters)
    yield from [test] if isinstance(test, str) else _test(test)


def _schema(schema: dict[str, Any]) -> Iterator[str]:
    if problem := schema_error(schema):
        yield f"`parameters` is not a valid JSON schema: {problem}."
    elif schema.get("type") != "object":
        yield '`parameters` must have "type": "object".'
    else:
        yield from _schema_part("parameters", schema)


def _schema_part(place: str, schema: object) -> Iterator[str]:
    if not isinstance(schema, dict) or schema.get("type") not in _TYPES:
        yield f"`{place}` needs one `type` of: {', '.join(_TYPES)}."
        return
    if unknown := [word for word in schema if word not in _KEYWORDS]:
        yield f"`{place}` uses {', '.join(unknown)}. A schema can use: {', '.join(_KEYWORDS)}."
    properties = schema.get("properties", {})
    if missing := [name for name in schema.get("required", ()) if name not in properties]:
        yield f"`{place}` requires {', '.join(missing)}, which its `properties` lack."
    try:
        regex.compile(schema.get("pattern", ""))
    except regex.error as error:
        yield f"`{place}.pattern` is not a regular expression: {error}."
    for name, part in properties.items():
        yield from _schema_part(f"{place}.{name}", part)
    if schema["type"] == "array" or "items" in schema:
        yield from _schema_part(f"{place}.items", schema.get("items"))
    if isinstance(others := schema.get("additionalProperties"), dict):
        yield from _schema_part(f"{place}.additionalProperties", others)


def _parsed(part: str, code: str) -> ast.Module | str:
    """The syntax tree, or a message that says why there is none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
            compile(tree, part, "exec", dont_inherit=True)  # finds more, such as `return` outside a function
    except SyntaxError as error:
        return f"`{part}` has a syntax error in line {error.lineno or 1}: {error.msg}."
    except (ValueError, RecursionError, MemoryError):
        return f"`{part}` cannot be parsed: it holds a NUL character, or is nested too deeply."
    return tree


def _entry_point(source: ast.Module, schema: dict[str, Any]) -> Iterator[str]:
    functions = [node for node in source.body if isinstance(node, ast.FunctionDef) and node.name == "run"]
    if len(functions) != 1:
        yield "`source` must have one top-level `def run(...)`, not async."
        return
    given = functions[0].args
    if given.posonlyargs:
        yield "`run` is called with keywords, so it cannot have positional-only parameters."
        return
    properties = schema.get("properties", {})
    taken = [argument.arg for argument in given.args + given.kwonlyargs]
    if not given.kwarg and (extra := [name for name in properties if name not in taken]):
        yield f"`run` does not take {', '.join(extra)}, which `parameters` offers."
    needed = taken[: len(given.args) - len(given.defaults)]
    needed += [it.arg for it, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default]
    if unsure := [name for name in needed if name not in schema.get("required", ())]:
        yield f"`run` needs {', '.join(unsure)}: list that as `required` in `parameters`, or give a default."


def _test(test: ast.Module) -> Iterator[str]:
    nodes = list(ast.walk(test))
    if any(map(_binds_run, nodes)):
        yield "`test` must not define or import `run`: the tool's own is already in scope."
    if not any(isinstance(node, ast.Call) and getattr(node.func, "id", "") == "run" for node in nodes):
        yield "`test` never calls `run(...)`."
    conditions = (node.test for node in nodes if isinstance(node, ast.Assert))
    if not any(isinstance(node, ast.Name) for condition in conditions for node in ast.walk(condition)):
        yield "`test` must `assert` something about what `run` returns or does."


def _binds_run(node: ast.AST) -> bool:
    match node:
        case ast.Name(id="run", ctx=ast.Store()) | ast.alias(name="run", asname=None):
            return True
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == "run"
