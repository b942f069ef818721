"""Matches text and file names that differ only in look-alike characters, such as curly quotes."""

import os
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate, chain
from pathlib import Path

from ..errors import SandboxError

_LOOKALIKES = {
    "'": "\u2018\u2019\u201a\u201b\u2032\u02bc",
    '"': "\u201c\u201d\u201e\u201f\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    " ": "\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "...": "\u2026",
    # The soft hyphen, zero-width characters, direction marks and variation selectors.
    "": "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0e\ufe0f\ufeff",
}
_PLAIN = {ord(character): plain for plain, characters in _LOOKALIKES.items() for character in characters}


def fold(text: str) -> str:
    """The form in which look-alikes are equal: plain quotes, dashes and spaces, and decomposed accents."""
    return text if text.isascii() else unicodedata.normalize("NFD", text).translate(_PLAIN)


def fold_name(name: str) -> str:
    """Like `fold`, with accents composed, so that a `?` in a pattern still stands for one letter."""
    return unicodedata.normalize("NFC", fold(name))


class FoldedText:
    """A text's folded form, with a mapping from its positions back to the original's."""

    def __init__(self, original: str) -> None:
        self.original = original
        self.text = fold(original)

    def span(self, start: int, end: int) -> tuple[int, int] | None:
        """Where `text[start:end]` is in the original. None if that would split a character or its accent."""
        first, last = bisect_right(self._offsets, start) - 1, bisect_left(self._offsets, end)
        splits_accent = end < len(self.text) and unicodedata.combining(self.text[end])
        if splits_accent or (self._offsets[first], self._offsets[last]) != (start, end):
            return None
        return first, last

    @cached_property
    def _offsets(self) -> "array[int]":
        return array("I", accumulate(map(_folded_length, self.original), initial=0))


@cache
def _folded_length(character: str) -> int:
    return len(fold(character))


class AmbiguousPath(SandboxError):
    """A path does not exist, and several existing ones look like it."""

    def __init__(self, path: Path, name: str, alike: Sequence[str]) -> None:
        super().__init__(
            f"There is no {name!a}, and {len(alike)} names look like it: {', '.join(map(ascii, alike))}. "
            "Give one of them exactly."
        )
        self.path = path


def find_path(path: Path) -> Path:
    """An absolute path, with each name that does not exist replaced by the look-alike that does.

    The result has not been checked against any rule. Raises `AmbiguousPath` if several names look alike.
    """
    if os.path.lexists(path):
        return path
    found = Path(path.anchor)
    for name in path.parts[1:]:
        alike = [] if os.path.lexists(found / name) else _lookalikes_in(found, name)
        if len(alike) > 1:
            raise AmbiguousPath(path, name, alike)
        found /= alike[0] if alike else name
    return found


def find_file(names: Sequence[str], folders: Sequence[Path]) -> Path | None:
    """The first of the names that is a file in one of the folders, or else the first look-alike."""
    places = (folder / os.path.expanduser(name) for name in names for folder in folders)
    paths = list(dict.fromkeys(Path(os.path.normpath(place)) for place in places))
    return next(filter(os.path.isfile, chain(paths, map(find_path, paths))), None)


def _lookalikes_in(folder: Path, name: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except (OSError, ValueError):
        return []
    wanted = fold(name)
    return sorted(other for other in names if fold(other) == wanted)
