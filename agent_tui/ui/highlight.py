"""Syntax highlighting in the theme's colours."""

from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text

from agent_tui.util.text import visible

from .themes import Palette

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MAX_LINE = 2_000  # characters; lexers can take very long over minified code
MAX_CODE = 20_000
_ROLES = {
    "Comment": "muted",
    "Keyword": "accent",
    "Operator.Word": "accent",
    "Literal.String": "success",
    "Literal.Number": "warning",
    "Name.Builtin": "secondary",
    "Name.Class": "secondary",
    "Name.Decorator": "secondary",
    "Name.Variable": "secondary",
    "Name.Function": "primary",
    "Name.Tag": "primary",
    "Generic.Heading": "primary",
    "Generic.Subheading": "primary",
    "Generic.Inserted": "success",
    "Generic.Deleted": "error",
}


def highlight(code: str, language: str, palette: Palette) -> list[Text]:
    """The lines of `code`, coloured, with hidden characters spelled out and marked."""
    lines = code.split("\n")
    if len(code) > MAX_CODE or max(map(len, lines)) > MAX_LINE or visible(code) != code:
        return [highlight_line(line, language, palette) for line in lines]
    return list(_coloured(code, language, palette).split("\n", allow_blank=True))


@lru_cache(maxsize=4096)
def highlight_line(line: str, language: str, palette: Palette) -> Text:
    """Highlights one line on its own. The result is cached: copy it before changing it."""
    shown = visible(line)
    text = Text(shown) if len(line) > MAX_LINE else _coloured(shown, language, palette)
    if shown != line:
        # Marked, so that a real control character cannot pass for an escape that was typed out.
        start = 0
        for character in line:
            length = len(visible(character))
            if length > 1:
                text.stylize(palette.warning + Style(reverse=True), start, start + length)
            start += length
    return text


def language_of(path: str) -> str:
    name = PurePosixPath(path)
    suffix = name.suffix.lower()
    return _languages().get(name.name) or _languages().get(suffix[1:]) or _languages().get(f"*{suffix}", "")


def _coloured(code: str, language: str, palette: Palette) -> Text:
    text = Text(code)
    if lexer := _lexer(language.lower()):
        for start, token, value in lexer.get_tokens_unprocessed(code + "\n"):
            if role := _role(token):
                text.stylize(getattr(palette, role), start, start + len(value))
    return text


@cache
def _role(token: tuple[str, ...]) -> str | None:
    return _ROLES.get(".".join(token[:2])) or _ROLES.get(".".join(token[:1]))


@cache
def _languages() -> dict[str, str]:
    """Language names by alias and file pattern. Pygments' own look-ups are slow on a miss."""
    from pygments.lexers import get_all_lexers

    found: dict[str, str] = {}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        for name in (*aliases, *patterns) if aliases else ():
            found.setdefault(name, aliases[0])
    return found


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    if not language or language not in _languages():
        return None
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(_languages()[language])
