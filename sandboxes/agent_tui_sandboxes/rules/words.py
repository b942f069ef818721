"""Shell words with their quoting removed, and with holes where only the running shell can know the text."""

import codecs
import re
from collections.abc import Sequence

HOLE = "\0"  # unknown text, such as "$name" or a glob
SPLIT = "\1"  # unknown text that may also fall into several words, such as an unquoted $name

_PIECE = re.compile(
    r"""\\(?P<escaped>.)
      | '(?P<single>[^']*)'
      | \$'(?P<ansi>(?:\\.|[^'\\])*)'
      | \$?"(?P<double>(?:\\.|[^"\\])*)"
      | (?P<variable>\$\w+|^~[+-])
      | (?P<bare>.)""",
    re.DOTALL | re.VERBOSE,
)
_QUOTED = "\2"  # stands for a quoted character while globs and braces are looked for
_BRACES = re.compile(r"\{[^{]*(?:,|\.\.).*\}", re.DOTALL)
_GLOB = re.compile(r"[*?]|\[.+\]", re.DOTALL)
_ANSI_ESCAPE = re.compile(r"""\\(x[0-9a-fA-F]{2}|[01][0-7]{2}|[abfnrtv\\'"]|(?P<rare>.))""", re.DOTALL)
_UNEXPANDED = re.compile(r"\$[\w@*#?!$({\[-]")


class Unparsable(Exception):
    """The shell may read this differently than we do."""


def unquote(source: str) -> str:
    """One word's value. In its source, SPLIT masks an expansion, twice if quotes cannot hold it."""
    value = ""
    bare = ""  # as long as `value`, with what was quoted blanked out
    for match in _PIECE.finditer(source):
        piece = _piece(match)
        value += piece
        bare += piece if match["bare"] else _QUOTED * len(piece)
    if re.search(r"""[ \t\n;&|<>()`'"\\]""", bare) or _UNEXPANDED.search(bare):
        raise Unparsable
    if braces := _BRACES.search(bare):
        start = bare.index("{")
        value = value[:start] + HOLE + value[braces.end() :]
        bare = bare[:start] + _QUOTED + bare[braces.end() :]
    for glob in reversed(list(_GLOB.finditer(bare))):
        value = value[: glob.start()] + HOLE + value[glob.end() :]
    return value


def _piece(match: re.Match[str]) -> str:
    text = match[match.lastgroup or 0]
    match match.lastgroup:
        case "escaped":
            return text.replace("\n", "")
        case "variable":
            return SPLIT
        case "ansi":
            return _ANSI_ESCAPE.sub(_ansi_escape, text)
        case "double":
            unescaped = re.sub(r"\\.", _QUOTED, text.replace("\\\n", ""), flags=re.DOTALL)
            if "`" in unescaped or _UNEXPANDED.search(unescaped):
                raise Unparsable
            text = re.sub(f"(?<!{SPLIT}){SPLIT}(?!{SPLIT})", HOLE, text)
            return re.sub(r'\\(?:([$`"\\])|\n)', r"\1", text)
    return text


def _ansi_escape(match: re.Match[str]) -> str:
    character = HOLE if match["rare"] else codecs.decode(match[0], "unicode_escape")
    if character in (HOLE, SPLIT):
        raise Unparsable
    return character


def is_known(word: str) -> bool:
    return HOLE not in word and SPLIT not in word


def shown(words: Sequence[str], width: int = 80) -> str:
    """For a message."""
    text = " ".join(re.sub(f"[{HOLE}{SPLIT}]+", "…", " ".join(words)).split())
    return text if len(text) <= width else text[: width - 1] + "…"
