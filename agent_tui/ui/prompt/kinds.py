"""Tells a message from a slash command and from a shell command."""

import os
import re
from collections.abc import Container
from typing import Literal

Kind = Literal["message", "command", "shell"]
_COMMAND = re.compile(r"/([A-Za-z][\w-]*|\?)(?:\s|$)")


def kind_of(text: str, commands: Container[str]) -> Kind:
    """A leading path, such as /usr/bin or /tmp, makes no command. Nor does anything after a leading space."""
    if text.startswith("!"):
        return "shell"
    match = _COMMAND.match(text)
    if match and (match[1].lower() in commands or not os.path.exists(f"/{match[1]}")):
        return "command"
    return "message"
