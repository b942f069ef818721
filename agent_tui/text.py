"""Keeps text from users, models and files from acting on a terminal."""

import re

_STYLE = re.compile(r"\x1b\[[0-9;:?]*[mK]")
# Controls other than tab and newline, invisible and direction-changing characters, and lone surrogates.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """Spells out every character that would otherwise hide, move or restyle text."""
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text)


def plain(text: str) -> str:
    """Like `visible`, for output and prose, where colour codes and CRLF are noise rather than a threat."""
    return visible(_STYLE.sub("", text).replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = visible(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def decode(data: bytes) -> str:
    """Text as editors and shells save it: UTF-8, or UTF-16 with its mark. Other bytes are read as Latin."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("utf-8-sig", errors="surrogateescape")
        return re.sub("[\udc80-\udcff]", lambda stray: _latin(ord(stray[0]) - 0xDC00), text)


def _latin(byte: int) -> str:
    return bytes([byte]).decode("cp1252", errors="replace")


def clip(text: str, limit: int) -> str:
    """The head and tail of a text that is too long."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return (
        f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[len(text) - half :]}"
    )
