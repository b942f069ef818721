"""JSON with comments and trailing commas, as editors' settings are written."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_STRING = r'("(?:[^"\\]++|\\.?)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*+|/\*.*?(?:\*/|(\Z))", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[}}\]])", re.DOTALL)
_SEPARATOR = re.compile(r"[\s,:]*+")


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def parse_jsonc(text: str) -> Any:
    """Parses JSON with comments and trailing commas. Raises `ValueError`."""
    try:
        return json.loads(_strict(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def with_member(text: str, keys: Sequence[str], value: object) -> str:
    """Adds a member at a path of keys, and keeps the rest of the text, comments included."""
    strict = _strict(text)
    opening, depth = _descend(strict, keys[:-1])
    for key in reversed(keys[depth + 1 :]):
        value = {key: value}
    members = list(_members(strict, opening))
    margin = "\n" + "  " * (depth + 1)
    added = margin + f"{json.dumps(keys[depth])}: {json.dumps(value, indent=2)}".replace("\n", margin)
    # Just before the closing brace, so that a comment at the end of the last line stays on that line.
    end = opening + len(text[opening : json.JSONDecoder().raw_decode(strict, opening)[1] - 1].rstrip())
    last = members[-1].end if members else end
    comma = "," if members and "," not in _without_comments(text)[last:end] else ""
    added += "" if "\n" in text[end : _skip(text, end)] else margin[:-2]
    ending = "\r\n" if "\r\n" in text else "\n"
    return text[:last] + comma + text[last:end] + added.replace("\n", ending) + text[end:]


def without_member(text: str, keys: Sequence[str]) -> str:
    """Removes a member and its comma, and keeps the rest of the text."""
    strict = _strict(text)
    members = list(_members(strict, _descend(strict, keys[:-1])[0]))
    member = next((it for it in members if it.key == keys[-1]), None)
    if member is None:
        return text
    bare = _without_comments(text)
    comma = bare.find(",", member.end, _skip(bare, member.end))
    if comma < 0 and member is not members[0]:
        comma = bare.rfind(",", 0, member.start)
    line = re.search(r"(?:\r?\n)?[ \t]*\Z", text[max(0, member.start - 200) : member.start])
    is_alone = not text[member.end :].partition("\n")[0].strip(", \t\r")
    start = member.start - (len(line[0]) if line and is_alone else 0)
    kept = (it for index, it in enumerate(text) if index != comma and not start <= index < member.end)
    return without_member("".join(kept), keys)  # a key may stand twice


def _without_comments(text: str) -> str:
    """Replaces comments with spaces, so that errors name the right line. An unclosed comment stays."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found.lastindex else re.sub(r"[^\n]", " ", found[0])

    return _COMMENT.sub(blank, text)


def _strict(text: str) -> str:
    return _TRAILING_COMMA.sub(lambda found: found[1] or " ", _without_comments(text))


def _descend(strict: str, keys: Sequence[str]) -> tuple[int, int]:
    """Follows `keys` into nested objects. Returns the offset of the last one found, and its depth."""
    opening = strict.index("{")
    for depth, key in enumerate(keys):
        starts = [member.value_start for member in _members(strict, opening) if member.key == key]
        if not starts:
            return opening, depth
        opening = starts[-1]
    return opening, len(keys)


def _members(strict: str, opening: int) -> Iterator[_Member]:
    decode = json.JSONDecoder().raw_decode
    start = _skip(strict, opening + 1)
    while strict[start] != "}":
        key, end = decode(strict, start)
        value_start = _skip(strict, end)
        end = decode(strict, value_start)[1]
        yield _Member(key, start, value_start, end)
        start = _skip(strict, end)


def _skip(text: str, position: int) -> int:
    separator = _SEPARATOR.match(text, position)
    return separator.end() if separator else position
