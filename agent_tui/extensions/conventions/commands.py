"""Turns a slash command into the message that it stands for."""

import re
import shlex
from collections.abc import Sequence

from .library import Entry

INIT = """\
Write an AGENTS.md at the root of this project, for a coding agent that has never seen it. First read the \
README, the build and CI files, a sample of the code and its tests, and any rules for other assistants. Then \
put down only what that agent would otherwise get wrong or take long to find: the commands to set up, build, \
lint, test and run a single test; how the code is laid out; the conventions that it really follows; and the \
traps. Try the commands where you can, and invent nothing. Keep it under 60 lines. If there is an AGENTS.md, \
improve it and keep what is still true. If there is only a CLAUDE.md, carry its content over, as it is no \
longer read once AGENTS.md exists."""
# `$10` and `$5.00` are money.
_PLACE = re.compile(r"\$(ARGUMENTS\b|[1-9](?!\d|[.,]\d))")


def message_of(entry: Entry, arguments: str) -> str:
    if entry.is_claude_file:
        return _expand_as_claude(entry.body, arguments, entry.argument_names)
    return expand(entry.body, arguments)


def expand(template: str, arguments: str) -> str:
    """Fills in $ARGUMENTS and $1 to $9, in one pass so that an argument is never expanded itself."""
    if not _PLACE.search(template):
        return f"{template}\n\n{arguments}".strip()
    words = dict(enumerate(_words(arguments), 1))
    return _PLACE.sub(
        lambda place: arguments if place[1] == "ARGUMENTS" else words.get(int(place[1]), ""), template
    ).strip()


def _expand_as_claude(template: str, arguments: str, names: Sequence[str]) -> str:
    """Fills in arguments as Claude Code does.

    They count from 0 and are split as in a shell. A number without an argument is left as it is.
    """
    words = _shell_words(arguments)
    values = {"ARGUMENTS": arguments} | dict.fromkeys(names, "") | dict(zip(names, words, strict=False))
    for index, word in enumerate(words):
        values[str(index)] = values[f"ARGUMENTS[{index}]"] = word
    named = [rf"{re.escape(name)}\b" for name in ("ARGUMENTS", *names)]
    keys = [r"ARGUMENTS\[\d+\]", r"\d++(?![.,]\d|\w)", *named]
    # One backslash before the $ makes it plain text; two do not.
    places = re.compile(rf"((?<!\\)\\)?\$({'|'.join(keys)}|(?<=\\\$)\d)")
    text = places.sub(lambda place: f"${place[2]}" if place[1] else values.get(place[2], place[0]), template)
    is_used = any(not escape and key in values for escape, key in places.findall(template))
    return (text if is_used or not arguments else f"{text}\n\nARGUMENTS: {arguments}").strip()


def _shell_words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # such as a lone apostrophe
        return _words(arguments)


def _words(arguments: str) -> list[str]:
    """Splits at spaces, except inside double quotes. Apostrophes and backslashes are plain text."""
    lexer = shlex.shlex(arguments, posix=True)
    lexer.whitespace_split = True
    lexer.quotes = '"'
    lexer.commenters = lexer.escape = ""
    try:
        return list(lexer)
    except ValueError:
        return arguments.split()
