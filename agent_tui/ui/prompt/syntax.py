"""Tells messages from slash and shell commands, and finds the `@file` mentions in them."""

import os
import re
from collections.abc import Container
from pathlib import Path
from typing import Literal

from agent_tui.util.text import possible_names
from agent_tui_sandboxes.files.lookalikes import AmbiguousPath, find_file
from agent_tui_sandboxes.workspace import Workspace

# An @ that follows a letter or digit is part of an address or a version.
_AT = r"(?<![A-Za-z0-9_.@/-])@"
_MENTION = re.compile(_AT + r'(?:("[^"\n]+"|“[^”\n]+”)|(\S+))')
_BEING_TYPED = re.compile(_AT + r'(?:"([^"\n]*)|([^\s"]*))$')
_LINE_NUMBERS = re.compile(r"[:#]L?\d+([-:]L?\d+)?$")
Kind = Literal["message", "command", "shell"]
_COMMAND = re.compile(r"/([A-Za-z][\w-]*|\?)(?:\s|$)")


def mention_at_cursor(before_cursor: str) -> tuple[int, str] | None:
    """Where the mention at the cursor starts, and its text so far."""
    match = _BEING_TYPED.search(before_cursor)
    return (match.start(), match[1] or match[2] or "") if match else None


def format_mention(path: str) -> str:
    """The mention of a path. A folder's is left open, so that typing goes on inside it."""
    quoted = any(character.isspace() for character in path)
    if path.endswith("/"):
        return f'@"{path}' if quoted else f"@{path}"
    return f'@"{path}" ' if quoted else f"@{path} "


def locate(name: str, workspace: Workspace) -> Path | None:
    return _first_file([name], workspace)


def _first_file(names: list[str], workspace: Workspace) -> Path | None:
    try:
        return find_file(names, [workspace.root, workspace.start])
    except AmbiguousPath as error:
        return error.path  # attaching it fails, with the names to choose from


def mentioned_files(text: str, workspace: Workspace) -> list[Path]:
    """The files that the text mentions. An `@` word that names no file is ignored."""
    found: dict[Path, None] = {}
    for quoted, bare in dict.fromkeys(_MENTION.findall(text)):
        names = [quoted[1:-1]] if quoted else possible_names(bare)
        if path := _first_file([*names, _LINE_NUMBERS.sub("", names[-1])], workspace):
            found[path] = None
    return list(found)


def kind_of(text: str, commands: Container[str]) -> Kind:
    """Classifies the text. One that starts with a space, or with a path such as /tmp, is a message."""
    if text.startswith("!"):
        return "shell"
    match = _COMMAND.match(text)
    if match and (match[1].lower() in commands or not os.path.exists(f"/{match[1]}")):
        return "command"
    return "message"
