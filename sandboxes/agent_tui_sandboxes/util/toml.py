"""Parses untrusted TOML, in time and memory proportional to its size."""

import re
import tomllib
from typing import Any

MAX_KEY_PARTS = 32  # tomllib's memory grows with the square of this
# A string that is never closed matches too, or each quote in it would start another search to its end.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.?|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.?)*+"?'
    r"|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MAX_KEY_PARTS}}}")
_LONG_NUMBER = re.compile(r"\b0[xob]\w{1000}")  # which Python would read, and then refuse to print


def parse_toml(text: str) -> dict[str, Any]:
    """Parses TOML. Raises `TOMLDecodeError` for bad syntax, and a plain `ValueError` beyond a limit."""
    bare = _STRING_OR_COMMENT.sub(lambda found: "_" + "\n" * found[0].count("\n"), text)
    if key := _LONG_KEY.search(bare):
        line = bare.count("\n", 0, key.start()) + 1
        raise ValueError(f"the key at line {line} has over {MAX_KEY_PARTS} dotted parts")
    if _LONG_NUMBER.search(bare):
        raise ValueError("a number has over 1,000 digits")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
