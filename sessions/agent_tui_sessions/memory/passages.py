"""Splits a document into passages for memory. Each starts with the headings above it."""

import re
import textwrap
from collections.abc import Iterator

PASSAGE_CHARACTERS = 900  # about what the local model reads of a text
_TITLE_CHARACTERS = 80
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")


def passages(text: str) -> list[str]:
    found = []
    for titles, lines in _sections(text.splitlines()):
        trail = " > ".join(titles)
        found += [f"{trail}\n{body}".strip() for body in _packed("\n".join(lines))]
    # A document with nothing but headings still gives a passage.
    return found or list(_packed(text))


def _sections(lines: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    titles: dict[int, str] = {}
    body: list[str] = []
    fence = ""
    for line in map(str.rstrip, lines):
        if mark := _FENCE.match(line):
            fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
        heading = None if fence else _heading(line, body)
        if heading is None:
            body.append(line)
            continue
        yield list(titles.values()), body
        level, title = heading
        titles = {depth: name for depth, name in titles.items() if depth < level} | {level: title}
        body = []
    yield list(titles.values()), body


def _heading(line: str, body: list[str]) -> tuple[int, str] | None:
    """The level and title, if the line is a heading. Pops an underlined title from `body`.

    A very long title counts as ordinary text.
    """
    if (match := _HEADING.fullmatch(line)) and len(match[2]) <= _TITLE_CHARACTERS:
        return len(match[1]), match[2]
    stands_alone = bool(body) and 0 < len(body[-1]) <= _TITLE_CHARACTERS and not any(body[-2:-1])
    if stands_alone and _UNDERLINE.fullmatch(line):
        return 1 if line[0] == "=" else 2, body.pop().strip()
    return None


def _packed(text: str) -> Iterator[str]:
    """Splits text into passages: between paragraphs if they fit, else between lines, else between words."""
    passage = ""
    for piece in _pieces(text):
        if passage and len(passage) + len(piece) > PASSAGE_CHARACTERS:
            yield passage.strip("\n")
            passage = ""
        passage += piece
    if passage:
        yield passage.strip("\n")


def _pieces(text: str) -> Iterator[str]:
    for paragraph in filter(str.strip, re.split(r"\n{2,}", text)):
        if len(paragraph) <= PASSAGE_CHARACTERS:
            yield paragraph + "\n\n"
            continue
        for line in paragraph.splitlines():
            yield from (part + "\n" for part in textwrap.wrap(line, PASSAGE_CHARACTERS))
