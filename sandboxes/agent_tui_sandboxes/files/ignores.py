"""Ignore files, read as git reads them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from .globs import is_valid, translate


class IgnoreFile:
    """A search asks about every path, so the patterns are joined into one expression for each question."""

    def __init__(self, text: str) -> None:
        self._ignores: dict[str | None, bool] = {}
        # By (matches the whole path rather than the name, is asked about a folder).
        parts: dict[tuple[bool, bool], list[str]] = {}
        # The last pattern that matches decides, and of alternatives it is the first.
        for number, line in reversed(list(enumerate(text.split("\n")))):
            line = re.sub(r"(?<!\\) +$", "", line.removesuffix("\r"))
            pattern = line.removeprefix("!").removesuffix("/")
            expression = translate(pattern.removeprefix("/"))
            if not pattern or line.startswith("#") or not is_valid(expression):
                continue
            group = f"line{number:09}"
            self._ignores[group] = not line.startswith("!")
            for is_folder in (True,) if line.endswith("/") else (True, False):
                parts.setdefault(("/" in pattern, is_folder), []).append(rf"{expression}\Z(?P<{group}>)")
        self._expressions = {key: re.compile("|".join(part), re.DOTALL) for key, part in parts.items()}

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True to ignore a path under this file's folder, False to take it back in, None for no word."""
        latest = ""
        for is_whole, subject in ((True, path), (False, path.rpartition("/")[2])):
            expression = self._expressions.get((is_whole, is_folder))
            if expression and (match := expression.match(subject)):
                latest = max(latest, match.lastgroup or "")
        return self._ignores.get(latest)


# The ignore files in force, weakest first, each with the length of its folder's path.
Ignores = Sequence[tuple[int, IgnoreFile]]


@lru_cache(maxsize=256)
def parse_ignore_file(data: bytes) -> IgnoreFile:
    return IgnoreFile(data.decode("utf-8-sig", "surrogateescape"))


def is_ignored(ignores: Ignores, path: str, is_folder: bool) -> bool:
    for start, file in reversed(ignores):
        if (verdict := file.verdict(path[start:], is_folder)) is not None:
            return verdict
    return False
