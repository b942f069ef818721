"""Glob patterns as regular expressions, for ignore files and for searches."""

import re

from .errors import SandboxError

_MAX_ALTERNATIVES = 256
_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+(?:\[:\w+:\]|[^\]])*\]|.", re.DOTALL)
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z"}


def translate(pattern: str) -> str:
    """An expression for whole paths, in which only `**` crosses a slash. It captures no groups."""
    *folders, last = re.sub(r"(?<![^/])(\*\*/)+", "**/", pattern).split("/")
    leading = "".join("(?:[^/]+/)*" if name == "**" else _translate_name(name) + "/" for name in folders)
    return leading + (".+" if last == "**" else _translate_name(last))


def compile_glob(pattern: str) -> re.Pattern[str]:
    """Takes `{a,b}` too. A pattern without a slash matches a name at any depth."""
    choices = [choice if "/" in choice else f"**/{choice}" for choice in _expand_braces(pattern)]
    try:
        return re.compile("|".join(translate(choice.removeprefix("./")) for choice in choices), re.DOTALL)
    except re.error as error:
        raise SandboxError(f"{pattern} is not a valid glob: {error.msg}.") from None


def _expand_braces(pattern: str) -> list[str]:
    done, waiting = [], [pattern]
    while waiting:
        text = waiting.pop()
        if braces := _BRACES.search(text):
            waiting += [text[: braces.start()] + part + text[braces.end() :] for part in braces[1].split(",")]
        else:
            done.append(text)
        if len(done) > _MAX_ALTERNATIVES:
            raise SandboxError(f"The glob has over {_MAX_ALTERNATIVES} alternatives. Use fewer braces.")
    return done


def _translate_name(name: str) -> str:
    pieces = [""]  # what stands between the stars
    for token in _TOKEN.findall(name):
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += _translate_token(token)
    if len(pieces) == 1:
        return pieces[0]
    # The first place where a middle piece fits is as good as any, so many stars need no backtracking.
    middle = "".join(f"(?>[^/]*?{piece})" for piece in pieces[1:-1] if piece)
    return f"{pieces[0]}{middle}[^/]*{pieces[-1]}"


def _translate_token(token: str) -> str:
    if token == "?":
        return "[^/]"
    if len(token) < 3:
        return re.escape(token[-1])
    negated = token[1] in "!^"
    members = re.sub(r"\[:(\w+):\]", lambda named: _CLASSES.get(named[1], r" "), token[1 + negated : -1])
    escaped = "-".join(map(re.escape, re.sub(r"\\(.)", r"\1", members).split("-")))
    return f"[^{escaped}/]" if negated else f"[{escaped}]"
