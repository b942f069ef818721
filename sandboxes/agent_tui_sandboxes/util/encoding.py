"""Detects text encodings, so that a file can be decoded and written back as the same bytes."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ..errors import SandboxError

SAMPLE_BYTES = 8192
REPLACEMENT = "\ufffd"
# A NUL, or what decoding makes of a byte that the encoding has no character for.
STRAY = re.compile(r"[\0\ud800-\udfff]")

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
# What charset-normalizer chooses from. Of those that it ranks equal, the earlier and more common one is used.
_LEGACY = (
    *("cp1252", "cp1251", "cp1250", "cp932", "gb18030", "cp949", "cp950", "euc_jp", "cp1254", "cp1253"),
    *("cp1255", "cp1256", "cp1257", "cp874", "iso8859_2", "koi8_r", "cp866"),
)
_SAMPLE_LINES = 200
_WIDE = ("utf_16_le", "utf_16_be")
_WIDE_LINE_END = re.compile(rb"[\r\n]\0|\0[\r\n]")
# Only these lines tell encodings apart: the ones beyond ASCII, and a declaration.
_DISTINCTIVE_LINE = re.compile(rb"^.*?(?:[\x80-\xff]|coding|charset).*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Encoding:
    """A file's codec and byte-order mark, and whether the codec is a guess."""

    codec: str = "utf-8"
    mark: bytes = b""
    is_guess: bool = False
    alternatives: tuple[str, ...] = ()  # other codecs that fit the bytes and give other text

    @property
    def caveat(self) -> str:
        """What to tell the reader of text that may be misread. Empty if the encoding is certain."""
        others = f" (it could also be {', '.join(self.alternatives)})" if self.alternatives else ""
        return f"not UTF-8; read as {self.codec}, which is a guess{others}" if self.is_guess else ""

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    @property
    def errors(self) -> str:
        return "surrogatepass" if self.is_wide else "surrogateescape"

    def decode(self, data: bytes) -> str:
        return data[len(self.mark) :].decode(self.codec, self.errors)

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.codec, self.errors)
        except UnicodeEncodeError as error:
            raise SandboxError(
                f"The file's encoding, {self.codec}, has no {text[error.start]!r}. Use another character "
                "or an escape, or first convert the file to UTF-8 with iconv."
            ) from None


def detect(data: bytes) -> Encoding | None:
    """An encoding that gives `data` back exactly, or None for a binary file."""
    if marked := by_mark(data):
        return marked if _fits(marked, data) else None
    if _is_binary(data[:SAMPLE_BYTES]):
        return (
            _guess(data, data[:SAMPLE_BYTES], _WIDE) if _WIDE_LINE_END.search(data, 0, SAMPLE_BYTES) else None
        )
    if is_utf8(data):
        return Encoding()
    return _guess(data, _distinctive_lines(data), _LEGACY) or Encoding()


def decode(data: bytes) -> tuple[str, str]:
    """Decodes text that will not be written back. Returns it with the caveat. Bad bytes become U+FFFD."""
    encoding = by_mark(data) or detect(data) or Encoding()
    return data[len(encoding.mark) :].decode(encoding.codec, "replace"), encoding.caveat


def by_mark(data: bytes) -> Encoding | None:
    """The encoding that a byte-order mark declares."""
    return next((Encoding(codec, mark) for mark, codec in _MARKS if data.startswith(mark)), None)


def is_utf8(data: bytes) -> bool:
    """Whether it is mostly UTF-8. One bad byte must not make charset-normalizer garble all of it."""
    if data.isascii():
        return True
    with suppress(UnicodeDecodeError):
        data.decode()
        return True
    text = data.decode("utf-8", "ignore")
    stray_bytes = len(data) - len(text.encode())
    return len(text) - len(text.encode("ascii", "ignore")) >= stray_bytes


def printable(text: str) -> str:
    """The text with its stray bytes shown as U+FFFD, so that it can be sent and stored."""
    return STRAY.sub(REPLACEMENT, text)


def line_end(text: str) -> str:
    """The character that ends lines: a line feed, except in files from the classic Mac OS."""
    return "\r" if "\n" not in text and "\r" in text else "\n"


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n" if line_end(text) == "\n" else "\r", "\n") if "\r" in text else text


def _is_binary(sample: bytes) -> bool:
    """Whether the bytes look binary. Unlike git's test, it allows an occasional NUL in a source file."""
    return b"\0" in sample and len(re.findall(rb"[\0-\x08\x0e-\x1a]", sample)) > 0.02 * len(sample)


def _distinctive_lines(data: bytes) -> bytes:
    """A sample of the lines that can reveal the encoding. Most lines of source code are plain ASCII."""
    return b"".join(line[0] for line in islice(_DISTINCTIVE_LINE.finditer(data), _SAMPLE_LINES))


def _guess(data: bytes, sample: bytes, candidates: Sequence[str]) -> Encoding | None:
    """The likeliest codec.

    Avoids `best()`, whose alphabetical tie-break reads French and Spanish as cp1250.
    """
    from charset_normalizer import from_bytes

    ranked = list(from_bytes(sample, cp_isolation=list(candidates), enable_fallback=False))
    # A match stands for all the codecs that give the same text.
    names = [min(match.could_be_from_charset, key=candidates.index) for match in ranked]
    tied = [name for name, match in zip(names, ranked, strict=True) if not ranked[0] < match]
    if not tied:
        return None
    best = min(tied, key=candidates.index)
    others = tuple(name for name in names if name != best)[:4]
    guess = Encoding(codecs.lookup(best).name, is_guess=True, alternatives=others)
    return guess if _fits(guess, data) else None


def _fits(encoding: Encoding, data: bytes) -> bool:
    try:
        return encoding.encode(encoding.decode(data)) == data
    except (UnicodeError, SandboxError):
        return False
