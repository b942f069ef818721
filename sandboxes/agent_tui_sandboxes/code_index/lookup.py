"""Where a name is defined and used, and the outline of a file."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice

from ..files.pages import clip_line
from .extraction import Symbol, words_in
from .view import IndexView

MAX_ROWS = 250
_SIGNATURE_LINES = 12
_WIDTH = 160
MAX_DEFINITIONS = 20
MAX_REFERENCES = 40
_PER_FILE = 5  # when many files use a name, show a few lines from each
_MAX_FILES_READ = 25
_MAX_OTHER_FILES = 15
_MAX_CANDIDATES = 2000
_QUALIFIER = re.compile(r"::|->|[.#\\]")
_LESSER_KINDS = ("variable", "declaration", "impl")


def signature(text: bytes, line: int) -> str:
    lines = text.split(b"\n", line - 1 + _SIGNATURE_LINES)
    return _joined(lines[line - 1 : line - 1 + _SIGNATURE_LINES])


def outline(text: bytes, symbols: Sequence[Symbol]) -> list[str]:
    """A line for each definition. A long outline drops its variables first, and then its inner levels."""
    kept = list(symbols)
    if len(kept) > MAX_ROWS:
        kept = [it for it in kept if it.kind != "variable"] or kept
    while len(kept) > MAX_ROWS and (deepest := max(it.depth for it in kept)) > 1:
        kept = [it for it in kept if it.depth < deepest]
    if len(kept) > MAX_ROWS:
        kept = sorted(sorted(kept, key=lambda it: it.depth)[:MAX_ROWS], key=lambda it: it.line)
    lines = text.split(b"\n")
    rows: dict[int, str] = {}
    for it in kept:
        heading = _joined(lines[it.line - 1 : it.line - 1 + _SIGNATURE_LINES])
        rows.setdefault(it.line, f"{'  ' * it.depth}{span(it.first, it.last)} {heading}")
    left_out = len(symbols) - len(kept)
    return [*rows.values(), *[f"[{left_out:,} lesser definitions are left out.]"] * bool(left_out)]


def span(first: int, last: int) -> str:
    return f"{first}-{last}" if last > first else str(first)


def _joined(lines: Sequence[bytes]) -> str:
    """Joins a signature's first line with the lines that its parameters continue on."""
    text = ""
    for line in lines:
        text += " " + line.decode().strip()
        if text.count("(") <= text.count(")") or text.endswith("{"):
            break
    return clip_line(re.sub(r"(?<=\() |,? (?=\))", "", text).strip().rstrip("{: "), width=_WIDTH)


@dataclass(frozen=True)
class Definition:
    """A symbol and the file that defines it."""

    path: str
    symbol: Symbol
    signature: str = ""


@dataclass
class Usage:
    """Where a name is defined and used."""

    definitions: list[Definition] = field(default_factory=list)
    has_more_definitions: bool = False
    references: list[tuple[str, int, str]] = field(default_factory=list)  # path, line and its text
    other_files: list[str] = field(default_factory=list)  # with uses that were left out
    has_more_files: bool = False
    similar: list[str] = field(default_factory=list)


def find(view: IndexView, wanted: str) -> Usage:
    (*owners, name), exact = _resolve(view, wanted)
    usage = Usage()
    definitions = _definitions(view, exact, [owner for owner in owners if owner])
    for definition in islice(definitions, MAX_DEFINITIONS):
        if source := view.source(definition.path):
            symbol = definition.symbol
            usage.definitions.append(Definition(definition.path, symbol, signature(source.text, symbol.line)))
    usage.has_more_definitions = next(definitions, None) is not None
    _add_references(usage, view, name, {(content, symbol.line) for content, symbol in exact})
    if not usage.definitions:
        usage.similar = _similar(view, name)
    return usage


def complete(view: IndexView, start: str, limit: int) -> list[Definition]:
    """Definitions whose names start like this, in any case, the shorter names first."""
    *owners, start = _QUALIFIER.split(start)
    rows = _starting_with(view, start, owners[-1] if owners else "")
    found = sorted(
        _in_files(view, rows), key=lambda it: (len(it.symbol.name), it.symbol.kind in _LESSER_KINDS)
    )
    return list(islice((it for it in found if view.may_show(it.path)), limit))


def _resolve(view: IndexView, wanted: str) -> tuple[list[str], list[tuple[int, Symbol]]]:
    """Splits a name into its parts, and finds its definitions. Accepts forms like `def Basket.add(item)`."""
    whole = wanted.strip().strip("`").removesuffix("()").lstrip("@")
    bare = re.split("[(<!]", whole)[0].strip().rpartition(" ")[2].lstrip("$*&")
    parts = _QUALIFIER.split(whole)
    for reading in ([whole], parts, _QUALIFIER.split(bare)):
        rows = view.cache.symbols("name = ?1 AND name = ?1 COLLATE BINARY", reading[-1])
        if current := [row for row in rows if row[0] in view.names]:
            return reading, current
    return parts, []


def _starting_with(view: IndexView, start: str, owner: str = "") -> list[tuple[int, Symbol]]:
    condition = "name >= ? AND name < ? AND instr(lower(owner), ?) AND kind != 'impl' LIMIT ?"
    return view.cache.symbols(condition, start, start + "\U0010ffff", owner.lower(), _MAX_CANDIDATES)


def _in_files(view: IndexView, rows: Sequence[tuple[int, Symbol]]) -> list[Definition]:
    by_content: dict[int, list[Symbol]] = {}
    for content, symbol in rows:
        by_content.setdefault(content, []).append(symbol)
    return [Definition(path, it) for path, content in view.ranked(by_content) for it in by_content[content]]


def _definitions(
    view: IndexView, rows: Sequence[tuple[int, Symbol]], owners: list[str]
) -> Iterator[Definition]:
    found = _in_files(view, rows)
    if owners:
        # A qualifier is a class or the like, or else a module, which is a part of the path.
        members = [it for it in found if it.symbol.owner.rpartition(".")[2] == owners[-1]]
        found = members or [it for it in found if owners[-1] in re.split("[/.]", it.path)] or found
    found.sort(key=lambda it: it.symbol.kind in _LESSER_KINDS)
    return (it for it in found if view.may_show(it.path))


def _add_references(usage: Usage, view: IndexView, name: str, defining: set[tuple[int, int]]) -> None:
    users = view.cache.users([word.decode() for word in words_in(name.encode())])
    definers = {content for content, _ in defining}
    # Where many files define a name, most of them have no other line with it.
    ranked = sorted(view.ranked(users), key=lambda file: len(definers) > _PER_FILE and file[1] in definers)
    files = (file for file in ranked if view.may_show(file[0]))
    per_file = max(_PER_FILE, MAX_REFERENCES // max(len(users), 1))
    for path, content in islice(files, _MAX_FILES_READ):
        remaining = min(per_file, MAX_REFERENCES - len(usage.references))
        uses = (use for use in _uses(view, path, content, name) if (content, use[0]) not in defining)
        usage.references += [(path, line, text) for line, text in islice(uses, remaining)]
        if next(uses, None):
            usage.other_files.append(path)
        if len(usage.references) == MAX_REFERENCES:
            break
    usage.other_files += [path for path, _ in islice(files, _MAX_OTHER_FILES)]
    usage.has_more_files = next(files, None) is not None


def _uses(view: IndexView, path: str, content: int, name: str) -> Iterator[tuple[int, str]]:
    source = view.source(path)
    if source is None:
        return
    text = source.text
    prose = array(
        "I", b"".join(row[0] for row in view.cache.rows("SELECT prose FROM texts WHERE content = ?", content))
    )
    line, start, end = 1, 0, -1
    # A pattern that begins with the name is many times quicker than one that begins by looking behind.
    word = re.escape(name.encode())
    for match in re.finditer(rb"%s(?<![\w\x80-\xff]%s)(?![\w\x80-\xff])" % (word, word), text):
        at = match.start()
        if at > end and bisect_right(prose, at) % 2 == 0:
            line += text.count(b"\n", start, at)
            start = text.rfind(b"\n", 0, at) + 1
            end = text.find(b"\n", at) % (len(text) + 1)
            shown = text[start:end].decode().strip()
            yield line, clip_line(shown, shown.find(name), width=160)


def _similar(view: IndexView, name: str) -> list[str]:
    rows = [*_starting_with(view, name), *_starting_with(view, name[:3])]
    contents: dict[str, list[int]] = {}
    for content, symbol in rows:
        contents.setdefault(symbol.name, []).append(content)
    by_case = {other.lower(): other for other in contents if other != name}
    close = [by_case[it] for it in get_close_matches(name.lower(), by_case, n=8, cutoff=0.75)]
    longer = sorted((other for lower, other in by_case.items() if lower.startswith(name.lower())), key=len)
    return [other for other in dict.fromkeys(close + longer[:8]) if any(view.shown(contents[other]))][:8]
