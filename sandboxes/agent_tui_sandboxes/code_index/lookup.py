"""Where a name is defined and used, and the outline of a file."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import islice

from ..files.pages import clip_line
from .aliases import DEFAULT, Definition, Resolver, as_definition, has_modules
from .extraction import Symbol, words_in
from .view import IndexView

MAX_ROWS = 250
_SIGNATURE_LINES = 12
_WIDTH = 160
MAX_DEFINITIONS = 20
MAX_REFERENCES = 40
_MAX_RENAMED_USES = 15  # of the references
_MAX_ALIASES = 8
_MAX_FOLLOWED = 100
_PER_FILE = 5  # when many files use a name, show a few lines from each
_MAX_FILES_READ = 25
_MAX_OTHER_FILES = 15
_MAX_CANDIDATES = 2000
_QUALIFIER = re.compile(r"::|->|[.#\\]")
_QUALIFIERS_AT_END = re.compile(r"(?:\w+(?:\.|::))*$")
_LESSER_KINDS = ("variable", "declaration", "impl", "alias")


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


@dataclass
class Usage:
    """Where a name is defined and used."""

    definitions: list[Definition] = field(default_factory=list)
    has_more_definitions: bool = False
    references: list[tuple[str, int, str]] = field(default_factory=list)  # path, line and its text
    other_files: list[str] = field(default_factory=list)  # with uses that were left out
    has_more_files: bool = False
    has_more_renamed_uses: bool = False
    similar: list[str] = field(default_factory=list)


def find(view: IndexView, wanted: str) -> Usage:
    resolver = Resolver(view)
    (*owners, name), exact = _resolve(view, resolver, wanted)
    found = _definitions(view, resolver, exact, name, [owner for owner in owners if owner])
    shown = found[:MAX_DEFINITIONS]
    real = [it for it in shown if it.symbol.kind != "alias" or it.symbol.name == DEFAULT]
    aliases = _other_names(resolver, real, name)
    usage = Usage(has_more_definitions=len(found) > MAX_DEFINITIONS)
    for definition in (*shown, *_one_for_each_name(aliases)):
        if source := view.source(definition.path):
            usage.definitions.append(
                replace(definition, signature=signature(source.text, definition.symbol.line))
            )
    listed = {(it.path, it.symbol.line) for it in usage.definitions}
    others = [it for it in (*real, *aliases) if it.symbol.name not in (name, DEFAULT)]
    renamed = (use for use in _renamed_uses(view, resolver, others, real) if use[:2] not in listed)
    usage.references = list(islice(renamed, _MAX_RENAMED_USES))
    usage.has_more_renamed_uses = next(renamed, None) is not None
    reserved = len(usage.references)
    defining = {(content, symbol.line) for content, symbol in exact}
    _add_references(usage, view, name, defining, listed)
    usage.references = list(dict.fromkeys(usage.references[reserved:] + usage.references[:reserved]))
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


def _resolve(view: IndexView, resolver: Resolver, wanted: str) -> tuple[list[str], list[tuple[int, Symbol]]]:
    """Splits a name into its parts, and finds its definitions. Accepts forms like `def Basket.add(item)`."""
    whole = wanted.strip().strip("`").removesuffix("()").lstrip("@")
    bare = re.split("[(<!]", whole)[0].strip().rpartition(" ")[2].lstrip("$*&")
    parts = _QUALIFIER.split(whole)
    for reading in ([whole], parts, _QUALIFIER.split(bare)):
        rows = view.cache.symbols("name = ?1 AND name = ?1 COLLATE BINARY", reading[-1])
        current = [row for row in rows if row[0] in view.names]
        if current or resolver.named(reading[-1]):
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
    view: IndexView, resolver: Resolver, rows: Sequence[tuple[int, Symbol]], name: str, owners: list[str]
) -> list[Definition]:
    """The definitions with this name and, for those that are aliases, what they stand for."""
    found = {(it.path, it.symbol.line): it for it in _in_files(view, rows)}
    aliases = {(path, it.line): it for path, it in resolver.named(name)}
    found |= {place: as_definition(place[0], it) for place, it in aliases.items() if place not in found}
    chosen = _qualified(resolver, list(found.values()), name, owners) if owners else found.values()
    ranked = sorted(chosen, key=lambda it: it.symbol.kind in _LESSER_KINDS)
    result: dict[Definition, None] = {}
    imports = set()
    for it in islice((it for it in ranked if view.may_show(it.path)), _MAX_FOLLOWED):
        alias = aliases.get((it.path, it.symbol.line))
        targets = [real for real in resolver.target(it.path, alias) if real != it] if alias else []
        result |= dict.fromkeys(targets)
        # Many files may import a thing under the same name. The rest are among the references.
        key = it if alias is None or not alias.module else tuple(targets) or (alias.module, alias.target)
        if key not in imports and not (
            it.symbol.kind == "alias" and any(t.symbol.name == name for t in targets)
        ):
            result[as_definition(it.path, alias) if alias and (targets or alias.module) else it] = None
        imports.add(key)
    return sorted(result, key=lambda it: (it.symbol.kind == "alias", it.symbol.kind in _LESSER_KINDS))


def _qualified(resolver: Resolver, found: list[Definition], name: str, owners: list[str]) -> list[Definition]:
    """Narrows the definitions to those that fit a qualifier, like `Basket` in `Basket.add`.

    A qualifier is a class or the like, or else a module, which is a part of the path.
    """
    members = [it for it in found if it.symbol.owner.rpartition(".")[2] == owners[-1]]
    in_path = [it for it in found if owners[-1] in re.split("[/.]", it.path)]
    if exported := resolver.exported(owners, name):
        return exported + members
    return (members + in_path if owners[-1].islower() else members) or in_path or found


def _other_names(resolver: Resolver, real: list[Definition], name: str) -> list[Definition]:
    """The aliases of these definitions. A field that merely holds one, like `kind = Basket`, is left out."""
    takes_members = any(it.symbol.kind == "method" for it in real)
    own = {name, DEFAULT, *(it.symbol.name for it in real)}
    return [
        as_definition(path, alias)
        for path, alias in resolver.leading_to(real)
        if alias.name not in own and (takes_members or not alias.owner or not has_modules(path))
    ]


def _one_for_each_name(aliases: list[Definition]) -> list[Definition]:
    first: dict[str, Definition] = {}
    for alias in aliases:
        first.setdefault(alias.symbol.name, alias)
    return list(first.values())[:_MAX_ALIASES]


def _renamed_uses(
    view: IndexView, resolver: Resolver, others: list[Definition], real: list[Definition]
) -> Iterator[tuple[str, int, str]]:
    """The lines that use one of the `others` names, where that name stands for a `real` definition."""
    for other in _one_for_each_name(others):
        name = other.symbol.name
        homes = {it.path for it in others if it.symbol.name == name}
        users = view.shown(view.cache.users([word.decode() for word in words_in(name.encode())]))
        for path, content in sorted(users, key=lambda file: file[0] not in homes)[:_MAX_FILES_READ]:
            is_known = other.symbol.owner or (
                path in homes and not has_modules(path)
            )  # types are not resolved
            meant: dict[str, bool] = {}
            for line, text, qualifiers in _uses(view, path, content, name):
                if qualifiers not in meant and not is_known:
                    parts = _QUALIFIER.split(qualifiers + name)
                    meant[qualifiers] = not set(resolver.meaning(path, parts)).isdisjoint(real)
                if is_known or meant[qualifiers]:
                    yield path, line, text


def _add_references(
    usage: Usage, view: IndexView, name: str, defining: set[tuple[int, int]], listed: set[tuple[str, int]]
) -> None:
    users = view.cache.users([word.decode() for word in words_in(name.encode())])
    definers = {content for content, _ in defining}
    # Where many files define a name, most of them have no other line with it.
    ranked = sorted(view.ranked(users), key=lambda file: len(definers) > _PER_FILE and file[1] in definers)
    files = (file for file in ranked if view.may_show(file[0]))
    per_file = max(_PER_FILE, MAX_REFERENCES // max(len(users), 1))
    for path, content in islice(files, _MAX_FILES_READ):
        remaining = min(per_file, MAX_REFERENCES - len(usage.references))
        lines = ((path, line, text) for line, text, _ in _uses(view, path, content, name))
        uses = (use for use in lines if (content, use[1]) not in defining and use[:2] not in listed)
        usage.references += islice(uses, remaining)
        if next(uses, None):
            usage.other_files.append(path)
        if len(usage.references) == MAX_REFERENCES:
            break
    usage.other_files += [path for path, _ in islice(files, _MAX_OTHER_FILES)]
    usage.has_more_files = next(files, None) is not None


def _uses(view: IndexView, path: str, content: int, name: str) -> Iterator[tuple[int, str, str]]:
    """The number and text of each line that uses the name, and the qualifiers before it, like `shop.`."""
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
            qualifiers = _QUALIFIERS_AT_END.search(text[max(start, at - 100) : at].decode(errors="ignore"))
            yield line, clip_line(shown, shown.find(name), width=160), qualifiers[0] if qualifiers else ""


def _similar(view: IndexView, name: str) -> list[str]:
    rows = [*_starting_with(view, name), *_starting_with(view, name[:3])]
    contents: dict[str, list[int]] = {}
    for content, symbol in rows:
        contents.setdefault(symbol.name, []).append(content)
    by_case = {other.lower(): other for other in contents if other != name}
    close = [by_case[it] for it in get_close_matches(name.lower(), by_case, n=8, cutoff=0.75)]
    longer = sorted((other for lower, other in by_case.items() if lower.startswith(name.lower())), key=len)
    return [other for other in dict.fromkeys(close + longer[:8]) if any(view.shown(contents[other]))][:8]
