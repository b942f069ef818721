"""Finds an edit's `old_string` in a file and replaces it, or explains why it cannot."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import accumulate, islice
from os.path import commonprefix

from agent_tui_sandboxes.files.lookalikes import FoldedText, fold
from agent_tui_sandboxes.files.pages import clip_line
from agent_tui_sandboxes.util.encoding import REPLACEMENT, STRAY

from ..base import ToolError
from .style import as_shown, ending_at, restyle

MAX_MATCHES = 50_000
_LISTED_MATCHES = 30
_NEAREST_LINES = 40
_COMPARED_LINES = 20_000
_BLANKS = " \t"


@dataclass(frozen=True)
class _Match:
    start: int
    end: int
    old: str  # as the model wrote them, but indented as the file is
    new: str


@dataclass(frozen=True)
class Spliced:
    """A text after an edit, and how many places were replaced."""

    text: str
    count: int
    leniency: str  # what had to be ignored to find a match, such as indentation; empty if exact


def splice(text: str, old: str, new: str, replace_all: bool) -> Spliced:
    """Replaces `old` with `new`, trying an exact match first and then looser ones.

    Raises ToolError for no match or an ambiguous one.
    """
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    matchers = (
        (_exactly, ""),
        (_ignoring_trailing_space, "trailing space"),
        (_ignoring_indent, "indentation"),
        (_ignoring_lookalikes, "look-alike characters (quotes, dashes, spaces or accents)"),
    )
    for find, leniency in matchers:
        matches = list(islice(find(text, old, new), MAX_MATCHES + 1))
        if len(matches) > MAX_MATCHES:
            raise ToolError(f"old_string matches over {MAX_MATCHES:,} places. Use sed in the shell.")
        if len(matches) > 1 and not replace_all:
            raise ToolError(_ambiguity_message(text, matches))
        if matches:
            return _replace(text, matches, leniency)
    raise ToolError(_not_found_message(as_shown(text), old, new))


def numbered(lines: Sequence[str], first: int) -> str:
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first))


def _replace(text: str, matches: Sequence[_Match], leniency: str) -> Spliced:
    pieces: list[str] = []
    done = 0
    for match in matches:
        if match.start >= done:
            ending = ending_at(text, match.end) if "\n" in match.new else "\n"
            original = text[match.start : match.end]
            pieces.append(text[done : match.start] + restyle(original, match.old, match.new, ending))
            done = match.end
    return Spliced("".join(pieces) + text[done:], len(pieces), leniency)


def _exactly(text: str, old: str, new: str) -> Iterator[_Match]:
    if "\r" in text or REPLACEMENT in old:
        yield from _search(text, r"(?:\r\n|(?<!\r)\n)".join(map(_literal, old.split("\n"))), old, new)
        return
    start = -1  # the usual case needs no pattern, which is slow to compile
    while (start := text.find(old, start + 1)) >= 0:
        yield _Match(start, start + len(old), old, new)


def _ignoring_trailing_space(text: str, old: str, new: str) -> Iterator[_Match]:
    if not old.strip():
        return iter(())
    *lines, last = old.split("\n")
    pattern = "".join(_literal(line.rstrip(_BLANKS)) + r"[ \t]*+\r?\n" for line in lines)
    # Space at the very end may be overlooked only if the line does end there.
    line_end = r"[ \t]*+(?=\r?\n|\Z)" if last != last.rstrip(_BLANKS) else ""
    run_start = r"(?<![ \t\r])" if lines and not lines[0].strip() else ""
    return _search(text, run_start + pattern + _literal(last.rstrip(_BLANKS)) + line_end, old, new)


def _literal(line: str) -> str:
    return re.escape(line).replace(REPLACEMENT, f"(?:{STRAY.pattern}|{REPLACEMENT})")


def _search(text: str, pattern: str, old: str, new: str) -> Iterator[_Match]:
    """Yields each match of the pattern, even overlapping ones, since they also make an edit ambiguous."""
    expression = re.compile(pattern)
    position = 0
    while found := expression.search(text, position):
        yield _Match(found.start(), found.end(), old, new)
        position = found.start() + 1


def _ignoring_indent(text: str, old: str, new: str) -> Iterator[_Match]:
    """Matches whole lines that are all indented more, or all less, by the same amount."""
    wanted = old.removesuffix("\n").split("\n")
    lines = text.split("\n")
    bare = [line.strip() for line in as_shown(text).split("\n")]
    bare_wanted = [line.strip() for line in wanted]
    starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
    for first in range(len(lines) - len(wanted) + 1 if old.strip() else 0):
        last = first + len(wanted) - 1
        if bare[first] != bare_wanted[0] or bare[first : last + 1] != bare_wanted:
            continue
        given, real = _margin(wanted), _margin(lines[first : last + 1])
        shifted = _shift(old, given, real)
        if _indents(shifted.split("\n")) != _indents(lines[first : last + 1]):
            continue
        if old.endswith("\n") and last + 1 < len(lines):
            yield _Match(starts[first], starts[last + 1], shifted, _shift(new, given, real))
        else:
            end = starts[last] + len(lines[last].removesuffix("\r"))
            replacement = new.removesuffix("\n") if old.endswith("\n") else new
            yield _Match(starts[first], end, shifted.removesuffix("\n"), _shift(replacement, given, real))


def _ignoring_lookalikes(text: str, old: str, new: str) -> Iterator[_Match]:
    """Tries the other matchers again, with look-alike characters made equal."""
    folded, wanted = FoldedText(text), fold(old)
    if not wanted.strip() or (folded.text, wanted) == (text, old):
        return
    for find in (_exactly, _ignoring_trailing_space, _ignoring_indent):
        is_found = False
        for match in find(folded.text, wanted, new):
            if span := folded.span(match.start, match.end):
                is_found = True
                yield _Match(*span, _unfolded(match.old, old), match.new)
        if is_found:
            return


def _unfolded(folded: str, old: str) -> str:
    """The lines of `old` as the model typed them, but indented as the match in `folded` is."""
    pairs = zip(folded.split("\n"), old.split("\n"), strict=False)
    return "\n".join(
        own if fold(own) == line else "".join(_indents([line])) + own.lstrip() for line, own in pairs
    )


def _indents(lines: Sequence[str]) -> list[str]:
    return [line[: len(line) - len(line.lstrip(_BLANKS))] for line in lines if line.strip()]


def _margin(lines: Sequence[str]) -> str:
    return commonprefix(_indents(lines))  # noqa: RUF071


def _shift(text: str, given: str, real: str) -> str:
    def shifted(line: str) -> str:
        # A new line may stand left of the old text's margin, and then stays as far left of the real one.
        shared = len(commonprefix([line, given]))  # noqa: RUF071
        return real[: max(0, len(real) - len(given) + shared)] + line[shared:]

    return "\n".join(shifted(line) if line.strip() else line for line in text.split("\n"))


def _ambiguity_message(text: str, matches: Sequence[_Match]) -> str:
    lines = as_shown(text).split("\n")
    numbers = [text.count("\n", 0, match.start) for match in matches[:_LISTED_MATCHES]]
    listed = "\n".join(numbered([clip_line(lines[number])], number + 1) for number in numbers)
    more = f"\n… and {len(matches) - len(numbers)} more" if len(matches) > len(numbers) else ""
    return (
        f"old_string matches {len(matches)} places, so nothing was changed. Add neighbouring lines to "
        f"single one out, or set replace_all. The matches start at:\n{listed}{more}"
    )


def _not_found_message(text: str, old: str, new: str) -> str:
    message = "old_string was not found, so nothing was changed."
    if re.match(r" *\d+\t", old):
        message += " Leave out the line numbers that read_file puts before each line."
    elif len(new.strip()) > 10 and new in text:
        message += " new_string is already there: has this edit been made?"
    lines, wanted = text.removesuffix("\n").split("\n"), old.split("\n")
    start = _likeliest_start(lines, wanted)
    if start is None:
        return f"{message} Nothing in the file is like it. Read the file again."
    first = max(0, start - 2)
    nearest = [
        clip_line(line) for line in lines[first : max(0, start) + min(len(wanted), _NEAREST_LINES) + 2]
    ]
    return f"{message} Copy it exactly from the nearest lines:\n{numbered(nearest, first + 1)}"


def _likeliest_start(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Guesses the line at which the wanted text was meant to start, from the lines that do match."""
    bare = [line.strip()[:200] for line in lines]
    places = {line.strip()[:200]: index for index, line in enumerate(wanted) if line.strip()}
    if places and places.keys().isdisjoint(bare):
        longest = max(places, key=len)
        alike = get_close_matches(longest, bare[:_COMPARED_LINES], n=1, cutoff=0.5)
        places = dict.fromkeys(alike, places[longest])
    votes: Counter[int] = Counter()
    for number, line in enumerate(bare):
        if line in places:
            votes[number - places[line]] += len(line)
    return votes.most_common(1)[0][0] if votes else None
