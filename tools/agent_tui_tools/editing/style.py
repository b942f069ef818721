"""Preserves what the model cannot see in an edit: line endings, typographic characters and invalid bytes."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from agent_tui_sandboxes.files.diffs import line_changes, split_lines
from agent_tui_sandboxes.files.lookalikes import FoldedText, fold
from agent_tui_sandboxes.util.encoding import REPLACEMENT, STRAY, printable

from ..base import ToolError

# A run of ASCII letters, a run of digits, or any other character with its combining accents.
_TOKEN = re.compile("[A-Za-z]+(?![\u0300-\u036f])|[0-9]+|.[\u0300-\u036f]*", re.DOTALL)
_MAX_EXACT_TOKENS = 2000  # a longer text is compared more coarsely, as the time grows with the square


def keep_typography(original: Sequence[str], believed: Sequence[str], wanted: Sequence[str]) -> Sequence[str]:
    """The `wanted` lines, keeping the file's own quotes, dashes and spaces in the parts that did not change.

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
    """The file's line with the model's trailing space, if the two otherwise look alike. Else the model's."""
    candidates = (original, original.rstrip() + believed[len(believed.rstrip()) :])
    return next((line for line in candidates if fold(line) == fold(believed)), believed)


def _with_unseen_edges(source: str, start: int, end: int, typed: str) -> tuple[int, int]:
    """Widens a span over the zero-width characters beside it, unless the model typed them itself."""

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


def as_shown(text: str) -> str:
    """The text as `read_file` shows it to the model."""
    return printable(text.replace("\r\n", "\n"))


def ending_at(text: str, position: int) -> str:
    """The line ending (LF or CRLF) of the line at a position, or of the one before if it has none."""
    end = text.find("\n", position)
    end = text.rfind("\n") if end < 0 else end
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"


def restyle(original: str, believed: str, wanted: str, ending: str) -> str:
    """Gives the model's new text, `wanted`, the line endings and typography of the file's `original`.

    `believed` is how the model typed `original`, line for line. Lines that it left alone keep their bytes.
    `ending` is for new lines with no neighbour to go by.
    """
    old, old_endings = _split(original)
    seen, new = believed.split("\n"), wanted.split("\n")
    own = dict(zip(seen, old, strict=False))
    lines: list[tuple[str, int]] = []  # each with the number of the old line whose ending it takes
    done = 0
    for change in line_changes(seen, new):
        lines += [(old[number], number) for number in range(done, change.old_start)]
        replaced = old[change.old_start : change.old_end]
        typed = new[change.new_start : change.new_end]
        kept = keep_typography(replaced, seen[change.old_start : change.old_end], typed)
        moved = [
            own[it] if _is_lookalike(own.get(it), it) else line for it, line in zip(typed, kept, strict=True)
        ]
        added = _with_stray_bytes(moved, replaced)
        nearest = max(0, change.old_end - 1)
        lines += [(line, min(change.old_start + index, nearest)) for index, line in enumerate(added)]
        done = change.old_end
    lines += [(old[number], number) for number in range(done, len(old))]
    endings = [*old_endings, ending]
    return "".join(line + endings[number] for line, number in lines[:-1]) + lines[-1][0]


def _is_lookalike(original: str | None, typed: str) -> bool:
    return original is not None and original != typed and fold(original) == fold(typed)


def _split(text: str) -> tuple[list[str], list[str]]:
    """The lines, and the endings between them."""
    endings = ["\r\n" if line.endswith("\r\n") else "\n" for line in split_lines(text) if line.endswith("\n")]
    return text.replace("\r\n", "\n").split("\n"), endings


def _with_stray_bytes(new: Sequence[str], replaced: Sequence[str]) -> Sequence[str]:
    """Restores invalid bytes where the model copied the replacement character that it was shown for them."""
    before, after = "\n".join(replaced), "\n".join(new)
    if REPLACEMENT not in after or not STRAY.search(before):
        return new
    originals = [character for character in before if printable(character) == REPLACEMENT]
    first, *pieces = after.split(REPLACEMENT)
    if len(originals) != len(pieces):
        raise ToolError(
            f"Each {REPLACEMENT} stands for a byte that is not text, and it is unclear which to keep. "
            "Make a smaller edit that leaves them out."
        )
    return (first + "".join(byte + piece for byte, piece in zip(originals, pieces, strict=True))).split("\n")
