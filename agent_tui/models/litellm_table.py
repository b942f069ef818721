"""litellm's table of models, read from its file because importing litellm takes seconds."""

import json
import re
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

Row = Mapping[str, Any]

_FILE_NAME = "model_prices_and_context_window_backup.json"
_MAX_ROW_BYTES = 100_000


def _read() -> bytes:
    spec = find_spec("litellm")
    try:
        return Path(spec.origin).with_name(_FILE_NAME).read_bytes() if spec and spec.origin else b"{}"
    except OSError:
        # The file is no public interface of litellm. Without it, every model is an unknown one.
        return b"{}"


def all_rows() -> dict[str, Row]:
    rows: dict[str, Row] = json.loads(_read())
    return rows


@cache
def row(key: str) -> Row:
    """One row, empty if there is none. Cutting it out is many times quicker than parsing the whole file."""
    data, quoted = _read(), json.dumps(key).encode()
    start = data.find(quoted)  # several times quicker than the pattern's own search
    pattern = re.compile(re.escape(quoted) + rb"\s*:\s*(?=\{)")
    for match in pattern.finditer(data, start) if start >= 0 else ():
        text = data[match.end() : match.end() + _MAX_ROW_BYTES].decode(errors="ignore")
        found: Row = json.JSONDecoder().raw_decode(text)[0]
        if "litellm_provider" in found or "alias_of" in found:
            return found
    return {}


def find(provider: str, name: str) -> tuple[str, Row]:
    """The model's name with an alias resolved, and its row. Some providers' keys have no prefix."""
    for key in (f"{provider}/{name}", name):
        found = row(key)
        if "alias_of" in found:
            key = found["alias_of"]
            found = row(key)
        if found and (key.startswith(f"{provider}/") or provider_of(found) == provider):
            return key.removeprefix(f"{provider}/"), found
    return name, {}


def provider_of(found: Row) -> str:
    """The prefix of the row's model names. The table has finer labels, such as `bedrock_converse`."""
    label: str = found.get("litellm_provider", "")
    return label.partition("-")[0].removesuffix("_converse").removesuffix("_chat")
