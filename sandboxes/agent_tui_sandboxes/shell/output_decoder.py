"""Decodes a command's output as it arrives. Programs in one command may write in different encodings."""

import codecs
from contextlib import suppress

from ..util.encoding import SAMPLE_BYTES, Encoding, by_mark, detect, is_utf8

_LONGEST_LINE = 1 << 16  # of one that is held back until it ends


class OutputDecoder:
    """Lines that are not UTF-8 are read in the encoding that fits them together, and a note says so."""

    def __init__(self) -> None:
        self._held = b""
        self._is_at_start = True
        self._wide: codecs.IncrementalDecoder | None = None
        self._sample = b""
        self._guess = Encoding()
        self._noted = self._guess.codec
        self._ends_line = True

    def decode(self, data: bytes, final: bool = False) -> str:
        data, self._held = self._held + data, b""
        if self._is_at_start and (marked := by_mark(data)):
            data = data[len(marked.mark) :]
            self._wide = codecs.getincrementaldecoder(marked.codec)("replace") if marked.is_wide else None
        text = self._wide.decode(data, final) if self._wide else self._by_line(data, final)
        if text:
            self._is_at_start, self._ends_line = False, text.endswith("\n")
        self._is_at_start &= self._wide is None
        return text + (self._note() if final or self._ends_line else "")

    def _by_line(self, data: bytes, final: bool) -> str:
        with suppress(UnicodeDecodeError):
            text, used = codecs.utf_8_decode(data, "strict", final)
            self._held = data[used:]
            return text
        lines = data.splitlines(keepends=True)
        if not final and len(lines[-1]) < _LONGEST_LINE and not data.endswith((b"\n", b"\r")):
            self._held = lines.pop()
        others = {line: None for line in lines if not is_utf8(line)}
        self._learn(b"".join(others))
        return "".join(
            line.decode(self._guess.codec if line in others else "utf-8", "replace") for line in lines
        )

    def _learn(self, lines: bytes) -> None:
        if lines and len(self._sample) < SAMPLE_BYTES:
            self._sample += lines
            found = detect(self._sample)
            self._guess = found if found and not found.is_wide else Encoding()

    def _note(self) -> str:
        if self._guess.codec == self._noted or not self._guess.caveat:
            return ""
        self._noted = self._guess.codec
        start, self._ends_line = "" if self._ends_line else "\n", True
        return f"{start}[Some of this output is {self._guess.caveat}.]\n"
