"""Joins the text and the structured content of an MCP tool's result."""

import json
from collections.abc import Sequence


def with_structured_content(texts: Sequence[str], structured: object) -> str:
    """The text blocks, then the structured content as JSON unless they already say the same."""
    if structured is None or _repeats(texts, structured):
        return "\n".join(texts)
    return "\n".join([*filter(None, texts), json.dumps(structured, ensure_ascii=False)])


def _repeats(texts: Sequence[str], structured: object) -> bool:
    values = list(map(_parsed, texts))
    if structured in values:
        return True
    # SDKs wrap a value that is not an object, as in {"result": 3}, and give each item of a list a block.
    if texts and isinstance(structured, dict) and len(structured) == 1:
        (wrapped,) = structured.values()
        return wrapped in (*texts, *values, list(texts), values)
    return False


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
