"""Markdown files that begin with YAML between two `---` lines."""

import re
from pathlib import Path
from typing import Any

from agent_tui.errors import UsageError

from .text import decode, one_line

MAX_BYTES = 100_000
MAX_ALIASES = 10  # each may double the size of what is read
_FRONT = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


def read(path: Path) -> tuple[dict[str, Any], str]:
    """The fields and the body. A file without front matter is all body."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} must be a text file of at most {MAX_BYTES // 1000} kB.")
        return parse(decode(path.read_bytes()), str(path))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def parse(text: str, source: str) -> tuple[dict[str, Any], str]:
    text = re.sub(r"\r\n?", "\n", text)
    match = _FRONT.match(text)
    if match is None:
        return {}, text.strip()

    import yaml

    try:
        if (
            "*" in match[1]
            and sum(isinstance(it, yaml.AliasToken) for it in yaml.scan(match[1])) > MAX_ALIASES
        ):
            raise UsageError(
                f"{source}: the front matter has over {MAX_ALIASES} aliases. Write the values out."
            )
        fields = yaml.safe_load(match[1]) or {}
    # An impossible date, or a value that does not fit its tag, raises whatever Python does for it.
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise UsageError(
            f"{source}: the front matter is not valid YAML ({one_line(str(error))}). "
            "Put quotes around a value that holds a colon."
        ) from error
    if not isinstance(fields, dict):
        raise UsageError(f"{source}: write the front matter as `key: value` lines.")
    return {str(key): value for key, value in fields.items()}, text[match.end() :].strip()
