"""`@file` in a message: finding the one being typed, and the files that the finished ones name."""

import os
import re
from pathlib import Path

from agent_tui_sandboxes.workspace import Workspace

# An @ that follows a letter or digit is part of an address or a version.
_AT = r"(?<![A-Za-z0-9_.@/-])@"
_MENTION = re.compile(_AT + r'(?:"([^"\n]+)"|(\S+))')
_BEING_TYPED = re.compile(_AT + r'(?:"([^"\n]*)|([^\s"]*))$')
_PUNCTUATION = ".,;:!?)]}'\"`。，、；：！？）"
_LINE_NUMBERS = re.compile(r"[:#]L?\d+([-:]L?\d+)?$")


def being_typed(before_cursor: str) -> tuple[int, str] | None:
    """Where the mention at the cursor starts, and its text so far."""
    match = _BEING_TYPED.search(before_cursor)
    return (match.start(), match[1] or match[2] or "") if match else None


def spell(path: str) -> str:
    """The mention of a path. A folder's is left open, so that typing goes on inside it."""
    quoted = any(character.isspace() for character in path)
    if path.endswith("/"):
        return f'@"{path}' if quoted else f"@{path}"
    return f'@"{path}" ' if quoted else f"@{path} "


def locate(name: str, workspace: Workspace) -> Path | None:
    for folder in (workspace.root, workspace.start):
        path = os.path.normpath(folder / os.path.expanduser(name))
        if os.path.isfile(path):
            return Path(path)
    return None


def mentioned_files(text: str, workspace: Workspace) -> list[Path]:
    """A mention that names no file, such as a decorator or a handle, is only text."""
    found: dict[Path, None] = {}
    for quoted, bare in _MENTION.findall(text):
        trimmed = bare.rstrip(_PUNCTUATION)
        names = [quoted] if quoted else [bare, trimmed, _LINE_NUMBERS.sub("", trimmed)]
        if path := next(filter(None, (locate(name, workspace) for name in names)), None):
            found[path] = None
    return list(found)
