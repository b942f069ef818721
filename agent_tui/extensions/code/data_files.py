"""Finds the syntax error that an edit has brought into a JSON or TOML file, which the index does not read."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import PurePosixPath

from agent_tui_sandboxes.code_index.sources import MAX_BYTES
from agent_tui_sandboxes.util.toml import parse_toml

_PARSERS: dict[str, Callable[[str], object]] = {".json": json.loads, ".toml": parse_toml}
# Their readers take comments and trailing commas.
_LENIENT_NAME = re.compile(r"(?:^|/)(?:[tj]sconfig[^/]*|\.[^/]+|\.(?:vscode|devcontainer|zed)/.*)\.json$")
_COMMENT = re.compile(r"(?:^|\s)/[/*]\s")


def new_error(name: str, old: str, new: str) -> str:
    """Empty too for another kind of file, and for one that did not parse before."""
    parse = _PARSERS.get(PurePosixPath(name).suffix.lower())
    if parse is None or max(len(old), len(new)) > MAX_BYTES:
        return ""
    if parse is json.loads and (_LENIENT_NAME.search(name) or _COMMENT.search(new)):
        return ""
    return "" if _error(parse, old) else _error(parse, new)


def _error(parse: Callable[[str], object], text: str) -> str:
    try:
        if text.strip():
            parse(text)
    except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
        return str(error)
    except (ValueError, RecursionError):
        pass  # a limit of the parser's, not a fault of the file's
    return ""
