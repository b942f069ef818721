"""Glob patterns and ignore files, translated to regular expressions that match as git does."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from ..errors import SandboxError

_MAX_ALTERNATIVES = 256
_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+(?:\[:\w+:\]|[^\]])*\]|.", re.DOTALL)
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z"}


def translate(pattern: str) -> str:
    """Translates a glob to a regular expression with no groups. Only `**` matches across a slash."""
    return _translate_path(pattern, _translate_name)


def compile_glob(pattern: str) -> re.Pattern[str]:
    """Compiles a search's glob, which may have `{a,b}`. Without a slash it matches a name at any depth.

    Brackets and braces also match themselves, as in `app/[id]/*.tsx`.
    """
    spellings = dict.fromkeys([*_expand_braces(pattern), pattern])
    choices = [(choice if "/" in choice else f"**/{choice}").removeprefix("./") for choice in spellings]
    return re.compile("|".join(_translate_path(choice, _class_or_literal) for choice in choices), re.DOTALL)


def _translate_path(pattern: str, translate_name: Callable[[str], str]) -> str:
    *folders, last = re.sub(r"(?<![^/])(\*\*/)+", "**/", pattern).split("/")
    leading = "".join("(?:[^/]+/)*" if name == "**" else translate_name(name) + "/" for name in folders)
    return leading + (".+" if last == "**" else translate_name(last))


def _class_or_literal(name: str) -> str:
    as_class = _translate_name(name)
    as_literal = _translate_name(re.sub(r"(?<!\\)\[", r"\\[", name))
    if as_class == as_literal or not is_valid(as_class):  # such as [user-id], whose range runs backwards
        return as_literal
    return f"(?>(?:{as_class}|{as_literal})(?![^/]))"


def is_valid(expression: str) -> bool:
    try:
        re.compile(expression)
    except re.error:
        return False
    return True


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


class IgnoreFile:
    """A parsed ignore file. Its patterns are joined into a few expressions, since every path is tested."""

    def __init__(self, text: str) -> None:
        self._ignores: dict[str | None, bool] = {}
        # By (matches the whole path rather than the name, is asked about a folder).
        parts: dict[tuple[bool, bool], list[str]] = {}
        # In git the last matching pattern wins, and in a regular expression the first, so reverse them.
        for number, line in reversed(list(enumerate(text.split("\n")))):
            line = re.sub(r"(?<!\\) +$", "", line.removesuffix("\r"))
            pattern = line.removeprefix("!").removesuffix("/")
            expression = translate(pattern.removeprefix("/"))
            if not pattern or line.startswith("#") or not is_valid(expression):
                continue
            group = f"line{number:09}"
            self._ignores[group] = not line.startswith("!")
            for is_folder in (True,) if line.endswith("/") else (True, False):
                parts.setdefault(("/" in pattern, is_folder), []).append(rf"{expression}\Z(?P<{group}>)")
        self._expressions = {key: re.compile("|".join(part), re.DOTALL) for key, part in parts.items()}
        self.is_empty = not parts

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if a path below this file is ignored, False if it is re-included, None if no line matches."""
        latest = ""
        for is_whole, subject in ((True, path), (False, path.rpartition("/")[2])):
            expression = self._expressions.get((is_whole, is_folder))
            if expression and (match := expression.match(subject)):
                latest = max(latest, match.lastgroup or "")
        return self._ignores.get(latest)


# The ignore files in force, weakest first, each with the length of its folder's path.
Ignores = Sequence[tuple[int, IgnoreFile]]


@lru_cache(maxsize=256)
def parse_ignore_file(data: bytes) -> IgnoreFile:
    return IgnoreFile(data.decode("utf-8-sig", "surrogateescape"))


def is_ignored(ignores: Ignores, path: str, is_folder: bool) -> bool:
    for start, file in reversed(ignores):
        if (verdict := file.verdict(path[start:], is_folder)) is not None:
            return verdict
    return False
