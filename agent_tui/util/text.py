"""Small text helpers: escaping for a terminal, shortening and decoding."""

import re
from collections.abc import Sequence

from agent_tui_sandboxes.util import encoding

_STYLE = re.compile(r"\x1b\[[0-9;:?]*[mK]")
# Controls other than tab and newline, invisible and direction-changing characters, and lone surrogates.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_PUNCTUATION = ".,;:!?)]}>*_'\"`\u2019\u201d。，、；：！？）"


def visible(text: str) -> str:
    """Spells out every character that would otherwise hide, move or restyle text."""
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text)


def plain(text: str) -> str:
    """Like `visible`, for output and prose, where colour codes and CRLF are noise rather than a threat."""
    return visible(_STYLE.sub("", text).replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = visible(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def name_some(names: Sequence[str], limit: int = 12) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if names[limit:] else ""
    return ", ".join(one_line(name, 100) for name in names[:limit]) + more


def decode(data: bytes) -> str:
    """Decodes text in any usual encoding, without saying whether the encoding was guessed."""
    return encoding.decode(data)[0]


def decode_for_model(data: bytes) -> str:
    """Like `decode`, with a last line that says so if the encoding was guessed."""
    text, caveat = encoding.decode(data)
    return f"{text}\n[This text is {caveat}.]" if caveat else text


def possible_names(word: str) -> list[str]:
    """The file names that a word may mean: itself, then with its closing punctuation removed bit by bit."""
    shortest = max(len(word.rstrip(_PUNCTUATION)), len(word) - 8, 1)
    return [word[:length] for length in range(len(word), shortest - 1, -1)]


def clip(text: str, limit: int) -> str:
    """The head and tail of a text that is too long."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return (
        f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[len(text) - half :]}"
    )
