"""Finds a file's definitions, and tells its code from its comments and strings.

In a query, a capture named after a kind marks a definition, with its `@name` or C `@declarator` and perhaps
its `@owner`. `@local` marks a body whose variables do not count, and `@prose` a comment or a string's text.
"""

import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node, QueryCursor

from .facts import Facts, Symbol, words_in
from .grammars import parse, query_for

MAX_SYMBOLS = 20_000
_MAX_DEPTH = 200  # of syntax nodes; matching is quadratic in the depth
_MAX_NAME = 200
_ROLES = {"name", "declarator", "owner", "_macro"}
_BODIES = ("function", "local", "variable")
_NOT_CLASSES = ("function", "local", "module")
_TYPE_ARGUMENTS = re.compile(r"(?<=\w)[<\[].*[>\]]", re.DOTALL)


class _Found(NamedTuple):
    start: int
    end: int
    name_start: int
    name: str  # empty for a `@local`
    kind: str
    qualifier: str  # an owner that is named rather than around it, as in `Basket::add`
    lines: tuple[int, int, int]


def extract(language: str, text: bytes) -> Facts:
    tree = parse(language, text)
    cursor = QueryCursor(query_for(language))
    cursor.set_max_start_depth(_MAX_DEPTH)
    spans = []
    body = range(0)  # of the latest outermost function
    found: dict[tuple[int, bool], tuple[int, _Found]] = {}
    for pattern, captures in cursor.matches(tree.root_node):
        if prose := captures.get("prose"):
            spans.append(prose[0].byte_range)
        elif "variable" in captures and captures["variable"][0].start_byte in body:
            continue  # most matches are local variables, so it pays to drop them early
        elif len(found) < MAX_SYMBOLS:
            definition = _definition(captures, text)
            if "function" in captures and definition.end > body.stop:
                body = range(definition.start, definition.end)
            # Where two patterns match one name, the earlier is the more exact.
            key = definition.name_start, definition.kind == "local"
            if key not in found or pattern < found[key][0]:
                found[key] = pattern, definition
    edges = _edges(spans)
    symbols = list(_nested([definition for _, definition in found.values()]))
    return Facts(symbols, _words(text, edges), array("I", edges).tobytes())


def _definition(captures: dict[str, list[Node]], text: bytes) -> _Found:
    (kind,) = captures.keys() - _ROLES
    node = named = captures[kind][0]
    if "name" in captures:
        named = captures["name"][0]
    elif "declarator" in captures:
        named, is_function = _declared(captures["declarator"][0])
        kind = "declaration" if is_function and kind == "variable" else kind
    *owners, name = [""] if kind == "local" else _name_parts(named, text)
    if "owner" in captures:
        owners = _name_parts(captures["owner"][0], text)
    last, column = node.end_point
    lines = named.start_point[0] + 1, node.start_point[0] + 1, last + (column > 0)
    return _Found(node.start_byte, node.end_byte, named.start_byte, name, kind, ".".join(owners), lines)


def _declared(node: Node) -> tuple[Node, bool]:
    """The name inside a C declarator, and whether it is that of a function rather than a pointer to one."""
    is_function = False
    while node.type.endswith("_declarator") and node.named_children:
        is_function = node.type == "function_declarator"
        node = node.child_by_field_name("declarator") or node.named_children[-1]
    return node, is_function


def _name_parts(node: Node, text: bytes) -> list[str]:
    """`Shop::Basket<T>::add` gives Shop, Basket and add."""
    name = text[node.start_byte : min(node.end_byte, node.start_byte + _MAX_NAME)].decode(errors="replace")
    if name.isidentifier():
        return [name]
    parts = (
        part if part.startswith("operator") else _TYPE_ARGUMENTS.sub("", part) for part in name.split("::")
    )
    return [" ".join(part.lstrip(":*& ").split()) for part in parts if part] or [""]


def _nested(found: list[_Found]) -> Iterator[Symbol]:
    """Gives each definition its owner, and drops the variables of functions."""
    around: list[tuple[_Found, str, int]] = []  # each with the owner and depth that it gives what is in it
    for item in sorted(found, key=lambda it: (it.start, -it.end, it.name_start)):
        # `int a, b;` defines two names over one span, and neither is inside the other.
        while around and (around[-1][0].end < item.end or around[-1][0][:2] == item[:2]):
            around.pop()
        outer, owner, depth = (around[-1][0].kind, *around[-1][1:]) if around else ("module", "", 0)
        if item.kind == "variable" and outer in _BODIES:
            continue
        if item.kind == "local":
            around.append((item, owner, depth))
            continue
        is_method = item.kind == "function" and (item.qualifier or outer not in _NOT_CLASSES)
        owner = f"{owner}.{item.qualifier}".strip(".")[-_MAX_NAME:]
        around.append((item, f"{owner}.{item.name}", depth + 1))
        if item.name:
            yield Symbol(item.name, "method" if is_method else item.kind, owner, depth, *item.lines)


def _edges(spans: list[tuple[int, int]]) -> list[int]:
    """Start, end, start, end and so on, without overlaps."""
    edges: list[int] = []
    for start, end in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += (start, end)
    return edges


def _words(text: bytes, prose: list[int]) -> str:
    edges = [0, *prose, len(text)]
    code = b" ".join([text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)])
    return b" ".join(set(words_in(code))).decode(errors="replace")
