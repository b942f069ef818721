"""Full-text search over passages: a definition with its comments, or the code between definitions."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from ..files.pages import clip_line
from .extraction import Symbol
from .view import IndexView

MAX_LINES = 80
_BATCH = 50
_NAME_WEIGHT = 4.0  # against 1 for the body
_MAX_TERMS = 32
_SUMMARY_WORDS = 48
_NOT_PASSAGES = ("variable", "declaration")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_A-Za-z]+")
_PREAMBLE = re.compile(r"\s*(?:#|//|/\*|\*|@|\[)")  # comments, decorators and attributes
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by can code do does for from how i if in into is it its of on or our self "
        "that the their then there this to was we what when where which who why will with",
    )
)


class Passage(NamedTuple):
    """A range of lines in an indexed file."""

    id: int
    content: int
    name: str
    first: int
    last: int


class Match(NamedTuple):
    """A passage that a search found."""

    path: str
    passage: Passage
    lines: list[tuple[int, str]]  # the most relevant lines, numbered


def add_passages(view: IndexView, check: Callable[[], None]) -> None:
    """Indexes the passages of new and changed files. Only search needs them, so the first search does it."""
    if not view.names:
        return
    done = {row[0] for row in view.cache.rows("SELECT DISTINCT content FROM passages")}
    waiting = iter(
        dict.fromkeys(content for _, content in view.ranked(view.names.keys() - done - view.generated))
    )
    while batch := list(islice(waiting, _BATCH)):
        check()
        _store(view, {content: list(_cut(view, content)) for content in batch})


def search_words(view: IndexView, question: str, limit: int) -> list[Passage]:
    """The matching passages, ranked by BM25."""
    terms = _terms(question)
    if not terms:
        return []
    query = " OR ".join(f'"{term}"' for term in terms)
    ranking = f"SELECT rowid FROM passage_words(?) ORDER BY bm25(passage_words, {_NAME_WEIGHT}, 1)"
    return list(islice(passages_of(view, (row[0] for row in view.cache.rows(ranking, query))), limit))


def passages_of(view: IndexView, numbers: Iterable[int]) -> Iterator[Passage]:
    """The passages with these ids that are in a file of the view."""
    for number in numbers:
        for row in view.cache.rows("SELECT * FROM passages WHERE id = ?", number):
            if row[1] in view.names and any(view.shown([row[1]])):
                yield Passage(*row)


def stored_passages(view: IndexView) -> list[Passage]:
    """All passages in the cache, including those outside the view."""
    return [Passage(*row) for row in view.cache.rows("SELECT * FROM passages")]


def summaries(view: IndexView, passages: Iterable[Passage]) -> dict[int, str]:
    """The text to embed for each passage: its name and first distinct words. Full texts would take hours."""
    found = {}
    for content, group in groupby(sorted(passages, key=lambda it: it.content), lambda it: it.content):
        _, lines = _file(view, content)
        for passage in group if lines else ():
            text = "\n".join(lines[passage.first - 1 : passage.last])
            name = " ".join(_WORD.findall(passage.name)).lower()
            words = dict.fromkeys(word.lower() for word in _WORD.findall(text))
            distinctive = (word for word in words if len(word) > 1 and word not in _STOP_WORDS)
            found[passage.id] = f"{name}: {' '.join(islice(distinctive, _SUMMARY_WORDS))}"[:600]
    return found


def matches(view: IndexView, question: str, passages: Iterable[Passage]) -> list[Match]:
    stems = [term[: max(4, len(term) - 3)] for term in _terms(question)]
    found = []
    for passage in passages:
        path, lines = _file(view, passage.content)
        numbered = enumerate(lines[passage.first - 1 : passage.last], passage.first)
        filled = [(number, line.strip()) for number, line in numbered if line.strip()]
        best = sorted(filled, key=lambda it: -sum(stem in it[1].lower() for stem in stems))[:3]
        if best:
            found.append(
                Match(path, passage, [(at, clip_line(line, width=160)) for at, line in sorted(best)])
            )
    return found


def _file(view: IndexView, content: int) -> tuple[str, list[str]]:
    for path, _ in view.shown([content]):
        source = view.read(path)
        # A file that has changed meanwhile is no longer this content.
        if source and view.cache.content_of(source.digest) == content:
            return path, source.lines()
    return "", []


def _terms(question: str) -> list[str]:
    words = list(dict.fromkeys(word.lower() for word in _WORD.findall(question)))
    return ([word for word in words if word not in _STOP_WORDS] or words)[:_MAX_TERMS]


def _cut(view: IndexView, content: int) -> Iterator[tuple[str, int, int, str]]:
    """Splits a file into passages. Yields each one's name, first and last line, and words."""
    _, lines = _file(view, content)
    if not lines:
        return
    symbols = [symbol for _, symbol in view.cache.symbols("content = ?", content)]
    for owner, run in groupby(enumerate(_owners(lines, symbols)), lambda it: it[1]):
        numbers = [number for number, _ in run if lines[number].strip()]
        for start in range(0, len(numbers), MAX_LINES):
            first, last = numbers[start], numbers[start : start + MAX_LINES][-1]
            if words := _WORD.findall("\n".join(lines[first : last + 1])):
                yield owner.full_name if owner else "", first + 1, last + 1, " ".join(words)


def _owners(lines: Sequence[str], symbols: Sequence[Symbol]) -> list[Symbol | None]:
    """For each line, the innermost definition that holds it."""
    owners: list[Symbol | None] = [None] * len(lines)
    for symbol in sorted(symbols, key=lambda it: it.depth):
        if symbol.kind not in _NOT_PASSAGES:
            start = symbol.first - 1
            while start > 0 and owners[start - 1] == owners[start] and _PREAMBLE.match(lines[start - 1]):
                start -= 1
            owners[start : symbol.last] = [symbol] * (symbol.last - start)
    return owners


def _store(view: IndexView, cut: dict[int, list[tuple[str, int, int, str]]]) -> None:
    with view.cache.writing() as db:
        for content, passages in cut.items():
            if view.cache.rows("SELECT 1 FROM passages WHERE content = ? LIMIT 1", content):
                continue  # another session was quicker
            for name, first, last, words in passages:
                db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", (content, name, first, last))
                row = db.last_insert_rowid(), " ".join(_WORD.findall(name)), words
                db.execute("INSERT INTO passage_words (rowid, name, body) VALUES (?, ?, ?)", row)
