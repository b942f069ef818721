"""Names that every provider takes: up to 64 letters, digits, `_` and `-`."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

PREFIX = "mcp__"
_LONGEST = 64
_LONGEST_SERVER = 24


def prefixes(servers: Iterable[str]) -> dict[str, str]:
    """A server's part has no `__`, so one server's prefix never begins another's."""
    cleaned = {name: re.sub("_+", "_", _clean(name)).strip("_") for name in servers}
    return {name: f"{PREFIX}{part}__" for name, part in _unique(cleaned, _LONGEST_SERVER).items()}


def tool_names(prefix: str, tools: Iterable[str]) -> dict[str, str]:
    parts = _unique({name: _clean(name) for name in tools}, _LONGEST - len(prefix))
    return {name: prefix + part for name, part in parts.items()}


def _clean(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _unique(cleaned: dict[str, str], room: int) -> dict[str, str]:
    """A name that was valid keeps its place. One that clashes or is too long ends in its hash."""
    counts = Counter(cleaned.values())

    def fitted(name: str, part: str) -> str:
        if 0 < len(part) <= room and (part == name or counts[part] == 1):
            return part
        return f"{part[: room - 9]}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"

    return {name: fitted(name, part) for name, part in cleaned.items()}
