"""Parses OpenAI's `*** Begin Patch` format, and applies its hunks to a file's text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from itertools import zip_longest
from textwrap import dedent

from agent_tui_sandboxes.files.diffs import split_lines
from agent_tui_sandboxes.files.lookalikes import fold
from agent_tui_sandboxes.files.pages import clip_line

from ..base import ToolError
from .replace import numbered
from .style import as_shown, ending_at, restyle

_BEGIN, _END, _END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File:(.*\S)\s*")
_MOVE = re.compile(r"\*\*\* Move to:(.*\S)\s*")
_LINE_NUMBERS = re.compile(r"@@ -\d+(,\d+)? \+\d+(,\d+)? @@")
_EXAMPLE = f"""\
{_BEGIN}
*** Update File: app.py
@@ def main():
     unchanged()
-    old()
+    new()
*** Add File: notes.txt
+first line
*** Delete File: unused.py
{_END}"""
Key = Callable[[str], str]
# The forms in which lines are compared, strictest first.
_KEYS: tuple[Key, ...] = (str, str.rstrip, lambda line: fold(line).rstrip(), lambda line: fold(line).strip())
_COMPARED_LINES = 20_000
_SHOWN_LINES = 40


@dataclass
class Hunk:
    """One block of context, removed and added lines."""

    anchors: list[str] = field(default_factory=list)  # the `@@` lines' text, outermost first
    lines: list[str] = field(default_factory=list)  # each with its mark; an empty one is blank context
    at_end: bool = False

    def side(self, marks: str) -> list[str]:
        """The lines that start with one of these marks, without the mark."""
        return [line[1:] for line in self.lines if (line[:1] or " ") in marks]


@dataclass
class Section:
    """The part of a patch that is about one file."""

    action: str  # Add, Update or Delete
    path: str
    move_to: str | None = None
    hunks: list[Hunk] = field(default_factory=list)

    @property
    def content(self) -> str:
        """The text of an added file."""
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.side("+ "))


def parse_patch(patch: str) -> list[Section]:
    lines = patch.replace("\r\n", "\n").strip().split("\n")
    if lines[0].strip() != _BEGIN:
        raise _malformed(f"The first line must be `{_BEGIN}`")
    if lines[-1].strip() != _END:
        raise _malformed(f"The last line must be `{_END}`. If it was cut off, send less in one call")
    sections: list[Section] = []
    for number, line in enumerate(lines[1:-1], 2):
        if header := _HEADER.fullmatch(line):
            sections.append(Section(header[1], header[2].strip()))
        elif line.rstrip() in (_BEGIN, _END) or not (sections or line.strip()):
            continue
        elif not (sections and _add_line(sections[-1], line)):
            raise _malformed(f"Line {number} of the patch does not belong there: {line[:200]!r}")
    if not sections:
        raise _malformed("The patch names no file")
    for section in sections:
        _finish(section)
    return sections


def _add_line(section: Section, line: str) -> bool:
    """Adds a line of the patch to its section. Returns False if the line is not valid there."""
    is_update, hunks = section.action == "Update", section.hunks
    if section.action == "Delete":
        return not line.strip()
    if is_update and not (hunks or section.move_to) and (move := _MOVE.fullmatch(line)):
        section.move_to = move[1].strip()
    elif is_update and line.startswith("@@"):
        if not hunks or hunks[-1].lines:
            hunks.append(Hunk())
        anchor = "" if _LINE_NUMBERS.match(line) else line[2:].rstrip().removesuffix("@@")
        hunks[-1].anchors += [anchor.removeprefix(" ")] if anchor.strip() else []
    elif line.rstrip() == _END_OF_FILE and hunks:
        hunks[-1].at_end = True
    elif not line or line[0] in ("+- " if is_update else "+"):
        if not hunks:
            hunks.append(Hunk())
        hunks[-1].lines.append(line)
    else:
        return False
    return True


def _finish(section: Section) -> None:
    for hunk in section.hunks:
        # Empty lines at the end only separate it from what follows.
        while hunk.lines and not hunk.lines[-1]:
            hunk.lines.pop()
    section.hunks = [hunk for hunk in section.hunks if hunk.lines]
    if section.action == "Update" and not (section.hunks or section.move_to):
        raise _malformed(f"The update of {section.path} has no lines")


def _malformed(problem: str) -> ToolError:
    return ToolError(f"{problem}. Nothing was changed. A patch looks like this:\n{_EXAMPLE}")


@dataclass(frozen=True)
class _Place:
    """Where in a file a hunk matched."""

    hunk: Hunk
    anchor: int | None  # the index of its last anchor's line
    start: int
    key: Key

    @property
    def end(self) -> int:
        return self.start + len(self.hunk.side("- "))


def patch_text(name: str, text: str, hunks: Sequence[Hunk]) -> tuple[str, bool]:
    """Applies the hunks. Returns the new text, and whether every hunk matched exactly."""
    ending = ending_at(text, len(text))
    lacks_newline = bool(text) and not text.endswith("\n")
    lines = split_lines(text + ending * lacks_newline)
    places = _Finder(name, lines).places(hunks)
    pieces: list[str] = []
    done = 0
    for place in places:
        pieces += [*lines[done : place.start], _replacement(lines, place)]
        done = place.end
    result = "".join(pieces + lines[done:])
    if lacks_newline:
        result = result.removesuffix("\n").removesuffix("\r")
    return result, all(place.key is str for place in places)


def _replacement(lines: Sequence[str], place: _Place) -> str:
    original = lines[place.start : place.end]
    hunk = _reindented(place.hunk, original)
    old, new = ("".join(f"{line}\n" for line in hunk.side(marks)) for marks in ("- ", "+ "))
    neighbour = lines[max(0, place.end - 1)] if lines else ""
    return restyle("".join(original), old, new, ending_at(neighbour, 0))


def _reindented(hunk: Hunk, original: Sequence[str]) -> Hunk:
    """If the removed lines are indented differently than the file's, shifts the added ones to match."""
    old = (line for line in hunk.lines if not line.startswith("+"))
    pairs = [(line[1:], real) for line, real in zip(old, original, strict=True) if line.startswith("-")]
    given, real = (_margin([pair[side] for pair in pairs]) for side in (0, 1))
    if given == real:
        return hunk
    lines = [
        line[0] + real + line[1 + len(given) :]
        if line[1:].strip() and line.startswith((f"+{given}", f"-{given}"))
        else line
        for line in hunk.lines
    ]
    return replace(hunk, lines=lines)


def _margin(lines: Sequence[str]) -> str:
    filled = [line.rstrip() for line in lines if line.strip()]
    return filled[0].removesuffix(dedent("\n".join(filled)).partition("\n")[0]) if filled else ""


class _Finder:
    """Finds each hunk's place in one file."""

    def __init__(self, name: str, lines: Sequence[str]) -> None:
        self._name = name
        self._lines = as_shown("".join(lines)).split("\n")[:-1]
        self._keyed = cache(lambda key: list(map(key, self._lines)))

    def places(self, hunks: Sequence[Hunk]) -> list[_Place]:
        places: list[_Place] = []
        for hunk in hunks:
            places.append(self._place(hunk, places[-1].end if places else 0))
        for place, following in zip_longest(places, places[1:]):
            self._require_unique(place, following.start if following else len(self._lines))
        return places

    def _place(self, hunk: Hunk, cursor: int) -> _Place:
        anchor = None
        for text in hunk.anchors:
            anchor = self._anchor(text, cursor if anchor is None else anchor + 1)
        if not hunk.side("- "):
            start = len(self._lines) if anchor is None or hunk.at_end else max(cursor, anchor + 1)
            return _Place(hunk, anchor, start, str)
        # A blank last line of context may stand for the file's final newline.
        trimmed = replace(hunk, lines=hunk.lines[:-1])
        candidates = [hunk, trimmed] if hunk.lines[-1] == " " and trimmed.side("- ") else [hunk]
        for key in _KEYS:
            for candidate in candidates:
                for start in self._matches(candidate, key, max(cursor, anchor or 0), len(self._lines)):
                    return _Place(candidate, anchor, start, key)
        raise ToolError(self._not_found_message(hunk))

    def _anchor(self, text: str, cursor: int) -> int:
        """The index of the line that a hunk's `@@ text` names.

        It is the first match from the cursor on, else the last before it, as two hunks may name the same
        line.
        """
        found = self._anchors(text)
        if not found:
            raise ToolError(
                f"{self._name} has no line {text.strip()[:200]!r}, so nothing was changed. After `@@`, copy "
                "a line from above the change, such as its function's first, or write `@@` alone."
            )
        return next((index for index in found if index >= cursor), found[-1])

    def _anchors(self, text: str) -> list[int]:
        """The lines that equal this text, or else those that contain it."""
        wanted, bare = _KEYS[-1](text), self._keyed(_KEYS[-1])
        contains = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)").search
        whole = [index for index, line in enumerate(bare) if line == wanted]
        return whole or [index for index, line in enumerate(bare) if contains(line)]

    def _matches(self, hunk: Hunk, key: Key, first: int, limit: int) -> Iterator[int]:
        lines, wanted = self._keyed(key), list(map(key, hunk.side("- ")))
        if hunk.at_end:
            first = max(first, len(lines) - len(wanted))
        for start in range(first, limit - len(wanted) + 1):
            if lines[start] == wanted[0] and lines[start : start + len(wanted)] == wanted:
                yield start

    def _require_unique(self, place: _Place, limit: int) -> None:
        """Raises if the hunk is ambiguous: it also fits further down, before the next hunk's place."""
        hunk, first = place.hunk, place.start + 1
        if hunk.anchors:
            # The match nearest to an anchor is meant. Only a second such anchor gives another.
            repeats = [[at for at in self._anchors(text) if at >= place.end] for text in hunk.anchors]
            if not all(repeats):
                return
            first = max(indexes[0] for indexes in repeats)
        if hunk.side("- "):
            other = next(self._matches(hunk, place.key, first, limit), None)
        else:
            other = first + 1 if hunk.anchors and first < limit - 1 else None
        if other is not None:
            raise ToolError(
                f"A hunk fits {self._name} at line {place.start + 1} and at line {other + 1}, so nothing was "
                "changed. Add lines of context, or name its class or function after `@@`."
            )

    def _not_found_message(self, hunk: Hunk) -> str:
        wanted = hunk.side("- ")
        quoted = "\n".join(map(clip_line, wanted[:_SHOWN_LINES]))
        message = f"These lines were not found in {self._name}, so nothing was changed:\n{quoted}\n"
        anywhere = self._matches(replace(hunk, at_end=False), _KEYS[-1], 0, len(self._lines))
        if (start := next(anywhere, None)) is not None:
            return (
                f"{message}They are at line {start + 1}. Hunks must be in the file's order, must not "
                "overlap, and must agree with their `@@` and `*** End of File` lines."
            )
        longest, lines = max(wanted, key=len), [line[:200] for line in self._lines[:_COMPARED_LINES]]
        for line in get_close_matches(longest[:200], lines, n=1, cutoff=0.5):
            first = max(0, lines.index(line) - wanted.index(longest) - 2)
            nearest = self._lines[first : first + min(len(wanted), _SHOWN_LINES) + 4]
            return f"{message}Copy them exactly from:\n{numbered(list(map(clip_line, nearest)), first + 1)}"
        return f"{message}Nothing in the file is like them. Read the file again."
