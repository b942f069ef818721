"""Keeps a file's own quotes, dashes, spaces and accents in the parts of a line that an edit leaves alone."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from agent_tui_sandboxes.files.lookalikes import FoldedText, fold
from agent_tui_sandboxes.util.encoding import printable

# A run of ASCII letters, a run of digits, or any other character with its combining accents.
_TOKEN = re.compile("[A-Za-z]+(?![\u0300-\u036f])|[0-9]+|.[\u0300-\u036f]*", re.DOTALL)
_MAX_EXACT_TOKENS = 2000  # a longer text is compared more coarsely, as the time grows with the square


def keep_typography(original: Sequence[str], believed: Sequence[str], wanted: Sequence[str]) -> Sequence[str]:
    """The `wanted` lines, with the characters of `original` wherever they repeat `believed`.

    `believed` is how the model typed `original`, line for line.
    """
    source = "\n".join(map(_aligned, map(printable, original), believed))
    before, after = "\n".join(believed), "\n".join(wanted)
    if source == before or not wanted:
        return wanted
    folded = FoldedText(source)
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    offsets = list(accumulate((len(fold(token)) for token in old), initial=0))
    pieces: list[str] = []
    done = source_done = 0
    for old_start, new_start, size in _unchanged(old, new):
        first, last = offsets[old_start], offsets[old_start + size]
        if first < last and (span := folded.span(first, last)):
            start, end = _with_unseen_edges(source, *span, typed=before)
            pieces += [*new[done:new_start], source[max(start, source_done) : end]]
            done, source_done = new_start + size, end
    return "".join([*pieces, *new[done:]]).split("\n")


def _aligned(original: str, believed: str) -> str:
    """The original line with the model's trailing space, or the model's line if they differ in more."""
    candidates = (original, original.rstrip() + believed[len(believed.rstrip()) :])
    return next((line for line in candidates if fold(line) == fold(believed)), believed)


def _with_unseen_edges(source: str, start: int, end: int, typed: str) -> tuple[int, int]:
    """Widens a span over the zero-width characters beside it, unless the model showed that it saw them."""

    def is_unseen(character: str) -> bool:
        return not fold(character) and character not in typed

    while start and is_unseen(source[start - 1]):
        start -= 1
    while end < len(source) and is_unseen(source[end]):
        end += 1
    return start, end


def _unchanged(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Runs of tokens that both have: the start in each, and the length."""
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > _MAX_EXACT_TOKENS)
    for old_start, new_start, size in matcher.get_matching_blocks():
        # A lone quote in another role is new text: the one in `it's` is not the one that opens `'its'`.
        if size > 1 or (size and _neighbours(old, old_start) == _neighbours(new, new_start)):
            yield old_start, new_start, size


def _neighbours(tokens: Sequence[str], index: int) -> list[bool]:
    """Whether a word stands before the token, and whether one stands after it."""
    return [0 <= place < len(tokens) and tokens[place][0].isalnum() for place in (index - 1, index + 1)]
