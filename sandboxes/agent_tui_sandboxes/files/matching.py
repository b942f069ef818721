"""Finds the lines that match a regular expression, within a time limit whatever the expression."""

import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..errors import SandboxError
from ..util import clock

if TYPE_CHECKING:
    from regex import Match

SECONDS = 5.0  # for one text
_MAX_REPEATS = 100_000
_LEADING_REPEAT = re.compile(r"(\(\?i\))?(\.|\\[wWsSd]|\[\^?(?:[^\]\[\\^]|\\.)+\])([*+])(?![?+*{])")


class LineMatcher:
    def __init__(self, pattern: str) -> None:
        import regex

        # Counted repeats are unrolled when the pattern is compiled, which no time limit covers.
        counts = [max(1, int(count[:9])) for count in re.findall(r"\{(\d+)", pattern)]
        nested = [max(1, int(count[:9])) for count in re.findall(r"\)\{(\d+)", pattern)]
        if max(counts, default=1) * math.prod(nested) > _MAX_REPEATS:
            raise SandboxError("The pattern's repeat counts are too large. Use * or + instead.")
        try:
            self._expression = regex.compile(_without_leading_repeat(pattern), regex.MULTILINE)
        except (regex.error, RecursionError, ValueError) as error:
            raise SandboxError(
                f"The pattern is not a valid regular expression: {error}. "
                r"To match one of ( ) [ { . * + ? | as it stands, put \ before it."
            ) from None

    def matches(self, text: str) -> Iterator[tuple[int, int]]:
        """The line, from 0, and column of each line's first match. Raises TimeoutError after `SECONDS`."""
        deadline = clock.now() + SECONDS

        def search(subject: str, start: int = 0) -> "Match[str] | None":
            if (left := deadline - clock.now()) <= 0:
                raise TimeoutError
            return self._expression.search(subject, start, concurrent=True, timeout=left)

        number = start = 0
        # One search over the text is far quicker than one a line, but its match may span lines.
        while start < len(text) and (match := search(text, start)):
            line_start = text.rfind("\n", 0, match.start()) + 1
            if line_start == len(text):
                return
            end = text.find("\n", line_start)
            end = len(text) if end < 0 else end
            number += text.count("\n", start, line_start)
            if match.end() <= end:
                yield number, match.start() - line_start
            elif within := search(text[line_start:end]):
                yield number, within.start()
            number, start = number + 1, end + 1


def _without_leading_repeat(pattern: str) -> str:
    """A leading `.*` or `\\w+` is tried anew from every character, yet does not change which lines match."""
    if not (found := _LEADING_REPEAT.match(pattern)):
        return pattern
    flags, repeated, how_often = found.groups("")
    return flags + (repeated if how_often == "+" else "") + pattern[found.end() :]
