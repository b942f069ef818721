"""Reads the user's and the repository's Markdown files."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.handle import MAX_FILE_BYTES, Files
from agent_tui_sandboxes.util.encoding import decode


async def read_text(path: Path, files: Files | None, warn: Callable[[str], None]) -> str:
    """A repository's file is read through `files`, so that no link leads outside or to a hidden file."""
    try:
        data = await (files.read(str(path)) if files else asyncio.to_thread(_read_own, path))
    except SandboxError as error:
        raise UsageError(f"{path} is left out: {str(error).partition('. ')[0].rstrip('.')}.") from error
    except OSError as error:
        raise UsageError(f"{path} is left out: {error.strerror}.") from error
    if data is None:
        raise UsageError(f"{path} is left out: it leads to no file.")
    text, caveat = decode(data)
    if "\0" in text:
        raise UsageError(f"{path} is left out: it is not text. Save it as UTF-8.")
    if caveat:
        warn(f"{path} is {caveat}. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", text).strip()


def shortened(text: str, limit: int, path: Path, warn: Callable[[str], None]) -> str:
    if len(text) <= limit:
        return text
    warn(f"Only the first {limit:,} characters of {path} are sent. Shorten it.")
    return f"{text[:limit]}\n[Cut here: the file has {len(text) - limit:,} more characters.]"


def _read_own(path: Path) -> bytes | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES)
