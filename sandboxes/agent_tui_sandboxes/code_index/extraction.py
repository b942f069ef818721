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
_BODIES = ("function", "method", "local")
_TYPE_ARGUMENTS = re.compile(r"(?<=\w)[<\[].*[>\]]", re.DOTALL)


class _Found(NamedTuple):
    start: int
    end: int
    name_start: int
    symbol: Symbol


def extract(language: str, text: bytes) -> Facts:
    tree = parse(language, text)
    cursor = QueryCursor(query_for(language))
    cursor.set_max_start_depth(_MAX_DEPTH)
    spans = []
    found: dict[tuple[int, bool], tuple[int, _Found]] = {}
    for pattern, captures in cursor.matches(tree.root_node):
        if prose := captures.get("prose"):
            spans.append(prose[0].byte_range)
        elif len(found) < MAX_SYMBOLS:
            definition = _definition(captures, text)
            # Where two patterns match one name, the earlier is the more exact.
            key = (definition.name_start, definition.symbol.kind == "local")
            found[key] = min(found.get(key, (pattern, definition)), (pattern, definition))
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
    symbol = Symbol(name, kind, ".".join(owners), 0, *lines)
    return _Found(node.start_byte, node.end_byte, named.start_byte, symbol)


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
    around: list[_Found] = []
    for item in sorted(found, key=lambda it: (it.start, -it.end, it.name_start)):
        # `int a, b;` defines two names over one span, and neither is inside the other.
        while around and (around[-1].end < item.end or around[-1][:2] == item[:2]):
            around.pop()
        symbol = item.symbol
        if symbol.kind == "variable" and around and around[-1].symbol.kind in (*_BODIES, "variable"):
            continue
        owners = [it.symbol for it in around if it.symbol.name]
        if owners:
            owner = ".".join(filter(None, [owners[-1].full_name, symbol.owner]))
            symbol = symbol._replace(owner=owner[-_MAX_NAME:], depth=len(owners))
        is_member = item.symbol.owner or (owners and owners[-1].kind not in (*_BODIES, "module"))
        if symbol.kind == "function" and is_member:
            symbol = symbol._replace(kind="method")
        around.append(item._replace(symbol=symbol))
        if symbol.name:
            yield symbol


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
    words = (word for word in set(words_in(code)) if len(word) <= _MAX_NAME and not word[:1].isdigit())
    return b" ".join(words).decode(errors="replace")
