"""Redacts output that arrives in pieces, where a secret may be split between two of them."""

import os
import re
from collections.abc import Callable

from .output_decoder import OutputDecoder
from .redraws import CURSOR_CODE

# Colours and the like go first: they cost tokens, and one inside a secret would hide it from redaction.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([A-Z0-9])")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f]")
# Codes that redraw stay, for `Screen`. After text, "erase to the end of the line" only goes with a colour.
_REDRAW = re.compile(rf"((?:(?<![^\r\n])|(?!\x1b\[0?K))(?:{CURSOR_CODE}|\x08)+)")
_KEY_EDGE = re.compile(r"-----(BEGIN|END)[A-Z0-9 ]*(?:KEY|CERTIFICATE)")
_LONGEST_SECRET = 16_384


class Scrubber:
    """Redacts whole lines, and lets an unfinished one show but for its last word."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._decoder = OutputDecoder()
        self._held = ""
        self._previewed = ""  # what has been given out of the held text

    def push(self, data: bytes) -> str:
        text = self._held + self._decoder.decode(data)
        cut = _end_of_whole_lines(text)
        if len(text) - cut > 2 * _LONGEST_SECRET:
            cut = self._cut_in_long_line(text)
        self._held = text[cut:]
        preview = "" if _KEY_EDGE.search(self._held) else self._clean(_without_last_word(self._held))
        fresh = self._not_previewed(self._clean(text[:cut]) + preview)
        if cut or fresh:
            self._previewed = preview
        return fresh

    def finish(self) -> str:
        return self._not_previewed(self._clean(self._held + self._decoder.decode(b"", final=True)))

    def _not_previewed(self, text: str) -> str:
        return text[len(os.path.commonprefix([text, self._previewed])) :]  # noqa: RUF071

    def _clean(self, text: str) -> str:
        bare = _without_codes(text)
        redacted = self._redact(bare) if text else ""
        # Text with a secret loses its redraws too, as one of them may stand inside the secret.
        if redacted != bare or bare == text:
            return redacted
        pieces = _REDRAW.split(text)
        pieces[::2] = (self._redact(_without_codes(piece)) for piece in pieces[::2])
        return "".join(pieces)

    def _cut_in_long_line(self, text: str) -> int:
        """A place near the end where cutting makes no difference to what is redacted."""
        start = len(text) - 2 * _LONGEST_SECRET
        whole = self._clean(text[start:])
        for cut in range(start + _LONGEST_SECRET, start, -61):
            if self._clean(text[start:cut]) + self._clean(text[cut:]) == whole:
                return cut
        return len(text)


def after_first_line(data: bytes) -> bytes:
    """Output that follows a gap, less what might be the end of a secret."""
    return data[data.find(b"\n", 0, _LONGEST_SECRET) + 1 or _LONGEST_SECRET :]


def _without_codes(text: str) -> str:
    return _CONTROL.sub("\ufffd", _ESCAPE.sub("", text))


def _end_of_whole_lines(text: str) -> int:
    """Where the last line ends, or where a key or certificate begins whose end is still to come."""
    end = max(text.rfind("\n"), text.rfind("\r")) + 1
    edges = list(_KEY_EDGE.finditer(text, max(0, end - _LONGEST_SECRET), end))
    if edges and edges[-1][1] == "BEGIN":
        return text.rfind("\n", 0, edges[-1].start()) + 1
    return end


def _without_last_word(line: str) -> str:
    start = max(line.rfind(" "), line.rfind("\t")) + 1
    # A row of dots from a test run is no secret, and is all that shows its progress.
    return line[:start] + re.split(r"[^.]", line[start:], maxsplit=1)[0]
