"""Turns a file's bytes into text and back again without changing one of them."""

import codecs
import re
from dataclasses import dataclass

from .errors import SandboxError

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


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    mark: bytes = b""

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
    if wide := _marked(data) or _unmarked_utf16(data[:SAMPLE_BYTES]):
        return wide if _fits(wide, data) else None
    if _is_binary(data[:SAMPLE_BYTES]):
        return None
    if _is_mostly_utf8(data):
        return Encoding()
    # Western text has its accents one or two at a time, and is what guessers get wrong in a short file.
    if re.search(rb"[\x80-\xff]{4}", data) and (guess := _guess(data)) and _fits(guess, data):
        return guess
    return Encoding("cp1252")


def printable(text: str) -> str:
    """The text with its stray bytes shown as U+FFFD, so that it can be sent and stored."""
    return STRAY.sub(REPLACEMENT, text)


def line_end(text: str) -> str:
    """The character that ends lines: a line feed, but for files from the classic Mac OS."""
    return "\r" if "\n" not in text and "\r" in text else "\n"


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n" if line_end(text) == "\n" else "\r", "\n")


def _marked(data: bytes) -> Encoding | None:
    return next((Encoding(codec, mark) for mark, codec in _MARKS if data.startswith(mark)), None)


def _unmarked_utf16(sample: bytes) -> Encoding | None:
    if b"\0" not in sample:
        return None
    for codec in ("utf-16-le", "utf-16-be"):
        text = sample.decode(codec, "replace")
        if len(re.findall(r"[\t-\r -~]", text)) > 0.7 * len(text) and "\0" not in text:
            return Encoding(codec)
    return None


def _is_binary(sample: bytes) -> bool:
    """Unlike git, this lets a source file have the odd NUL in a string."""
    return b"\0" in sample and len(re.findall(rb"[\0-\x08\x0e-\x1a]", sample)) > 0.02 * len(sample)


def _is_mostly_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    text = data.decode("utf-8", "ignore")
    stray_bytes = len(data) - len(text.encode())
    return len(text) - len(text.encode("ascii", "ignore")) >= stray_bytes


def _guess(data: bytes) -> Encoding | None:
    from charset_normalizer import from_bytes

    best = from_bytes(data).best()
    # Without a mark or a zero byte, the file is in none of the wide encodings.
    return Encoding(best.encoding) if best and not best.encoding.startswith("utf") else None


def _fits(encoding: Encoding, data: bytes) -> bool:
    try:
        return encoding.encode(encoding.decode(data)) == data
    except (UnicodeError, SandboxError):
        return False
