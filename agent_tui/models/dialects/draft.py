"""A call partway through its translation."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from .coercion import coerce

_KINDS = {"string": str, "boolean": bool, "integer": int, "number": int | float, "array": list}


class Untranslatable(Exception):
    """The message tells the model what to send instead."""


@dataclass
class Draft:
    tool: str
    arguments: dict[str, Any]
    given: Collection[str] = ()  # the arguments' names as the model wrote them
    spellings: Mapping[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)

    def take(self, name: str, kind: str) -> Any:
        """Removes an argument, and gives it as this JSON type. None if it was not given."""
        value = coerce(self.arguments.pop(name, None), {"type": kind})
        wanted: Any = _KINDS[kind]
        if value is not None and (
            not isinstance(value, wanted) or isinstance(value, bool) != (wanted is bool)
        ):
            raise Untranslatable(f"`{name}` must be of type {kind}")
        return value

    def put(self, name: str, value: Any, source: str) -> None:
        """`source` is the argument that the value comes from."""
        if not _is_same(self.arguments.setdefault(name, value), value):
            raise Untranslatable(f"`{source}` and another argument give `{name}` different values. Give one")


def respelled(arguments: Mapping[str, Any], spellings: Mapping[str, str], keep: Collection[str] = ()) -> Any:
    """The arguments under our names for them, without those that are null."""
    ours = {other: name for name, others in spellings.items() for other in others.split()}
    result: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for given, value in arguments.items():
        if value is None:
            continue
        name = given if given in keep else ours.get(snake_case(given), snake_case(given))
        if not _is_same(result.setdefault(name, value), value):
            raise Untranslatable(f"`{sources[name]}` and `{given}` both mean `{name}`, but differ. Give one")
        sources.setdefault(name, given)
    return result


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def _is_same(one: Any, other: Any) -> bool:
    return bool(one == other or json.dumps(one) == other or json.dumps(other) == one)
