"""The parsed form of a command line: its commands, and their words with the quoting removed."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

HOLE = "\0"  # unknown text, such as "$name" or a glob
SPLIT = "\1"  # unknown text that may also split into several words, such as an unquoted $name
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
_SYSTEM_PROGRAM = re.compile(r"(?:/usr)?/bin/([^/]+)")
_HARMLESS_VARIABLE = re.compile(
    r"CI|DEBUG|TZ|TERM|COLUMNS|LANG|LC_[A-Z]+|(NO|FORCE)_COLOR|NODE_ENV|RUST_(LOG|BACKTRACE)"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)"
)


class Unparsable(Exception):
    """The command line cannot be parsed with certainty: the shell may read it differently."""


def unquote(source: str) -> str:
    """The value of one shell word, with its quoting removed and globs marked as unknown text.

    In `source`, SPLIT replaces each expansion, twice if it splits even when quoted.
    """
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
    """The words as one short line for a message, with … for unknown text."""
    text = " ".join(re.sub(f"[{HOLE}{SPLIT}]+", "…", " ".join(words)).split())
    return text if len(text) <= width else text[: width - 1] + "…"


@dataclass(frozen=True)
class SimpleCommand:
    """One program with its arguments."""

    words: tuple[str, ...]
    variables: tuple[str, ...] = ()  # NAME=VALUE, for those that could change what the program does
    # False if allowing another command is enough, as for `timeout` around a command or a command under
    # `sudo`. Deny and ask rules still apply.
    needs_approval: bool = True
    wrappers: tuple[str, ...] = ()  # the commands that lead to this one, such as `timeout 5 pytest`

    @property
    def program(self) -> str:
        """The name that rules know it by. A path is kept, unless it leads to the system's own programs."""
        system = _SYSTEM_PROGRAM.fullmatch(self.words[0])
        return system[1] if system and SPLIT not in system[1] else self.words[0]

    @property
    def basename(self) -> str:
        """The program's name without its folder, in lower case, as a file system may ignore case."""
        return self.words[0] if SPLIT in self.words[0] else self.words[0].rpartition("/")[2].lower()

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[1:]


UNKNOWN = SimpleCommand((SPLIT,))


@dataclass
class Script:
    """The commands, redirects and folder changes in a command line."""

    parts: list[SimpleCommand] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)  # the targets of redirects
    reads: list[str] = field(default_factory=list)
    moves: list[str] = field(default_factory=list)  # the targets of `cd`, in order
    understood: bool = True  # if False, the lists may be incomplete
    nodes: int = 0  # in its syntax tree, and in those of the scripts inside it


def is_harmless_variable(name: str) -> bool:
    return bool(_HARMLESS_VARIABLE.fullmatch(name))


def is_local_variable(name: str) -> bool:
    """Whether setting this shell variable, without `export`, has no effect on later programs."""
    ordinary = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and not re.search(r"_proxy$|^npm_", name)
    return bool(ordinary) or is_harmless_variable(name)
