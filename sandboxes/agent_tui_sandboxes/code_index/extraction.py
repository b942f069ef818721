"""Parses a file with tree-sitter, and finds its definitions, comments and strings.

In a query, a capture named after a kind marks a definition, with its `@name` or C `@declarator` and perhaps
its `@owner`. `@local` marks a body whose variables do not count, and `@prose` a comment or a string's text.

`@alias` marks a name for a `@target`, which may be in the module `@from`. `@assigned` is the same, but counts
only if it is also a definition. `#set!` gives an alias or a target that the code does not spell out.
"""

import re
import time
from array import array
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor, Tree

from .languages import LANGUAGES, QUERY_FOLDER

# Turns every byte that cannot be part of a name into a space.
_SEPARATE = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
)
PARSE_SECONDS = 3.0
_PIECE_BYTES = 2048
MAX_SYMBOLS = 20_000
_MAX_DEPTH = 200  # of syntax nodes; matching is quadratic in the depth
_MAX_NAME = 200
_ROLES = {"name", "declarator", "owner", "_macro"}
_BODIES = ("function", "local", "variable")
_NOT_CLASSES = ("function", "local", "module")
_TYPE_ARGUMENTS = re.compile(r"(?<=\w)[<\[].*[>\]]", re.DOTALL)
_SEPARATOR = re.compile(r"::|[.\\/]")
_DOTTED_NAME = re.compile(r"(?!\d)[\w$-]+(?:\.[\w$]+)*[?!]?")


class Symbol(NamedTuple):
    """A definition in a file."""

    name: str
    kind: str
    owner: str  # what it is defined in, outermost first, joined by dots
    depth: int  # how many definitions enclose it
    line: int  # of its name, counted from 1
    first: int
    last: int

    @property
    def full_name(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


class Alias(NamedTuple):
    """A name that a file imports or gives to something else."""

    name: str  # `*` for all the names of a module
    target: str  # dotted; empty for the module itself
    module: str  # as the file writes it; empty if the target is looked up from this file
    line: int
    owner: str = ""


class Facts(NamedTuple):
    """What parsing finds in a file. It depends only on the content, so it is cached by hash."""

    symbols: list[Symbol]  # in the order of the file
    words: str  # each word that occurs outside comments and strings, once
    prose: bytes  # where comments and strings start and end, as an array of unsigned ints
    aliases: list[Alias]


class SyntaxIssue(NamedTuple):
    """A syntax error."""

    line: int
    last: int
    message: str


NO_FACTS = Facts([], "", b"", [])


def words_in(code: bytes) -> list[bytes]:
    return code.translate(_SEPARATE).split()


@cache
def _grammar(language: str) -> Language:
    known = LANGUAGES[language]
    return Language(getattr(import_module(known.module), known.loader)())


@cache
def query_for(language: str) -> Query:
    files = (QUERY_FOLDER / f"{name}.scm" for name in LANGUAGES[language].queries.split())
    return Query(_grammar(language), "".join(file.read_text() for file in files))


def parse(language: str, text: bytes) -> Tree:
    """Parses the text, or raises TimeoutError.

    Recovering from errors can take quadratic time, so the text is fed in pieces and the time checked.
    """
    parser = Parser(_grammar(language))
    deadline = time.thread_time() + PARSE_SECONDS

    def read(offset: int, _: object) -> bytes:
        if time.thread_time() > deadline:
            return b""
        end = offset + _PIECE_BYTES
        while end < len(text) and text[end] & 0xC0 == 0x80:  # never cut a character in two
            end += 1
        return text[offset:end]

    tree = parser.parse(read)
    if time.thread_time() > deadline:
        raise TimeoutError
    return tree


class _Found(NamedTuple):
    start: int
    end: int
    name_start: int
    name: str  # empty for a `@local`
    kind: str
    qualifier: str  # an owner given in the name, as in `Basket::add`
    lines: tuple[int, int, int]


def extract(language: str, text: bytes) -> Facts:
    tree = parse(language, text)
    query = query_for(language)
    cursor = QueryCursor(query)
    cursor.set_max_start_depth(_MAX_DEPTH)
    spans = []
    aliases: list[tuple[Alias | None, bool]] = []
    body = range(0)  # of the latest outermost function
    found: dict[tuple[int, bool], tuple[int, _Found]] = {}
    for pattern, captures in cursor.matches(tree.root_node):
        if prose := captures.get("prose"):
            spans.append(prose[0].byte_range)
        elif "variable" in captures and captures["variable"][0].start_byte in body:
            continue  # most matches are local variables, so it pays to drop them early
        elif "alias" in captures or "assigned" in captures:
            aliases.append((_alias(captures, query.pattern_settings(pattern), text), "assigned" in captures))
        elif len(found) < MAX_SYMBOLS:
            definition = _definition(captures, text)
            if "function" in captures and definition.end > body.stop:
                body = range(definition.start, definition.end)
            # Where two patterns match one name, the earlier pattern is the more specific.
            key = definition.name_start, definition.kind == "local"
            if key not in found or pattern < found[key][0]:
                found[key] = pattern, definition
    edges = _edges(spans)
    symbols = list(_nested([definition for _, definition in found.values()]))
    return Facts(symbols, _words(text, edges), array("I", edges).tobytes(), _owned(aliases, symbols))


def _alias(captures: dict[str, list[Node]], settings: Mapping[str, str | None], text: bytes) -> Alias | None:
    """Builds an alias from a query's match. None if the target is an expression rather than a name."""
    (node,) = captures.get("alias") or captures["assigned"]
    name = settings.get("alias") or _text(node, text)
    target = settings.get("target") or ""
    if "target" in captures:
        target = _dotted(_with_use_prefix(captures["target"][0], text))
        if node.parent and node.parent.type == "command":  # Bash's `alias name='command -x'`
            name, _, command = name.partition("=")
            target = command.lstrip("\"'").partition(" ")[0]
        elif node == captures["target"][0]:
            name = target
        if not _DOTTED_NAME.fullmatch(target):
            return None
    module = _text(captures["from"][0], text) if "from" in captures else ""
    return Alias(_dotted(name).rpartition(".")[2], target, module, node.start_point[0] + 1)


def _text(node: Node, text: bytes) -> str:
    written = text[node.start_byte : min(node.end_byte, node.start_byte + _MAX_NAME)]
    return written.decode(errors="replace").strip("\"' \t\n")


def _dotted(name: str) -> str:
    """A qualified name with dots and no type arguments: `shop::Basket<T>` gives `shop.Basket`."""
    if name.isidentifier():
        return name
    if name.endswith((">", "]")):
        name = _TYPE_ARGUMENTS.sub("", name)
    return _SEPARATOR.sub(".", name).lstrip(".:").removesuffix(".self")


def _with_use_prefix(node: Node, text: bytes) -> str:
    """The whole path of an item in Rust's `use a::{b::{c}}`."""
    name = _text(node, text)
    while (parent := node.parent) and "use_" in parent.type:
        if parent.type == "scoped_use_list" and (prefix := parent.child_by_field_name("path")):
            name = f"{_text(prefix, text)}::{name}"
        node = parent
    return name


def _owned(aliases: list[tuple[Alias | None, bool]], symbols: list[Symbol]) -> list[Alias]:
    """Gives each alias its owner, and drops the assignments that are not definitions."""
    owners = {(symbol.name, symbol.line): symbol.owner for symbol in symbols}
    kept = (it for it, is_assigned in aliases if it and (not is_assigned or (it.name, it.line) in owners))
    owned = (it._replace(owner=owners.get((it.name, it.line), "")) for it in kept)
    return list(dict.fromkeys(owned))[:MAX_SYMBOLS]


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
    """Splits a qualified name: `Shop::Basket<T>::add` gives Shop, Basket and add."""
    name = _text(node, text)
    if name.isidentifier():
        return [name]
    parts = (
        part if part.startswith("operator") else _TYPE_ARGUMENTS.sub("", part) for part in name.split("::")
    )
    return [" ".join(part.lstrip(":*& ").split()) for part in parts if part] or [""]


def _nested(found: list[_Found]) -> Iterator[Symbol]:
    """Yields the definitions, each with the name of what encloses it. Local variables are dropped."""
    around: list[tuple[_Found, str, int]] = []  # enclosing definitions, with their contents' owner and depth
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
    """Merges overlapping spans into one flat list: start, end, start, end and so on."""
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
